import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from metarl_agents.benchmark import evaluate
from metarl_agents.cli import main


class FirstAction:
    def __init__(self, spec, rng):
        self.spec, self.rng = spec, rng

    def act(self, observation):
        return 0

    def observe(self, step):
        pass


@pytest.fixture
def first_action():
    """A plain agent to subclass."""
    return FirstAction


@pytest.fixture(scope="session")
def results():
    """Three baselines on the same 40 tasks."""
    return [evaluate(name, "mdp-10-v0", num_tasks=40) for name in ("random", "greedy", "oracle")]


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


class Arms(gym.Env):
    """Two pulls an episode. The task names the arm that pays, with some chance."""

    observation_space, action_space = spaces.Box(0, 2, (1,)), spaces.Discrete(3)
    pay, chance, goal = 1.0, 1.0, None

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def sample_tasks(self, count):
        return [{"arm": int(arm)} for arm in self.np_random.integers(3, size=count)]

    def set_task(self, task):
        self.goal = task["arm"]

    def look(self):
        return np.full(1, self.pulls, np.float32)

    def info(self):
        return {}

    def paid(self, action):
        return self.pay * (action == self.goal) * (self.np_random.random() < self.chance)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.pulls, self.last = 0, None
        return self.look(), self.info()

    def step(self, action):
        assert self.pulls < 2, "a finished episode was stepped"
        assert self.action_space.contains(action)
        self.pulls, self.last = self.pulls + 1, action
        return self.look(), self.paid(action), self.pulls == 2, False, self.info()


@pytest.fixture
def arms():
    """A user's env to subclass."""
    return Arms


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `metarl` in an empty folder; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    yield run
    for module in ("my_agents", "own_distribution", "own_env_table"):
        sys.modules.pop(module, None)
