"""Small foreign envs."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from metarl_agents import DIAL, RIAL


class Relay(ParallelEnv):
    """A scout sees which of three doors pays, speaks once and leaves; a runner then picks a door.

    The two have observations of different shapes and different numbers of actions, the runner's
    actions start at 5, and the game ends by truncation. Guessing is right a third of the time.
    """

    def __init__(self):
        self.metadata = {"name": "relay"}
        self.possible_agents = ["scout", "runner"]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2, 2) if agent == "scout" else (3,), np.float64)

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "scout" else spaces.Discrete(9, start=5)

    def reset(self, seed=None, options=None):
        self.door = np.random.default_rng(seed).integers(3)
        self.agents = list(self.possible_agents)
        return {"scout": np.eye(4)[self.door].reshape(2, 2), "runner": np.zeros(3)}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(each) for agent, each in actions.items())
        if "scout" in actions:
            self.agents = ["runner"]
            seen, reward = {"runner": np.eye(3)[actions["scout"]]}, 0.0
        else:
            self.agents = []
            seen, reward = {}, float((actions["runner"] - 5) % 3 == self.door)
        left = {agent: agent not in self.agents for agent in actions}
        return seen, dict.fromkeys(actions, reward), dict.fromkeys(actions, False), left, {}


@pytest.fixture
def relay():
    return Relay()


class Echo(ParallelEnv):
    """Each agent sees a bit and is paid for repeating it. Tests replace its parts."""

    seen, actions, steps = spaces.Box(0, 1, (2,)), spaces.Discrete(2), 3

    def __init__(self):
        self.metadata, self.possible_agents = {"name": "echo"}, ["a", "b"]

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.actions

    def show(self, bit):
        return np.eye(2, dtype=np.float32)[bit]

    def info(self, bit):
        return {}

    def paid(self, action, bit):
        return float(action == bit)

    def leave(self):
        self.agents = []

    def deal(self):
        self.bits = {agent: int(self.rng.integers(2)) for agent in self.agents}
        return [{a: f(bit) for a, bit in self.bits.items()} for f in (self.show, self.info)]

    def reset(self, seed=None, options=None):
        self.rng, self.t, self.agents = np.random.default_rng(seed), 0, ["a", "b"]
        return tuple(self.deal())

    def step(self, actions):
        assert self.t < self.steps, "a finished game was stepped"
        assert all(self.actions.contains(action) for action in actions.values())
        rewards = {agent: self.paid(action, self.bits[agent]) for agent, action in actions.items()}
        self.t += 1
        seen, infos = self.deal()
        over = dict.fromkeys(self.agents, self.t >= self.steps)
        if self.t >= self.steps:
            self.leave()
        return seen, rewards, over, dict.fromkeys(over, False), infos


@pytest.fixture
def echo():
    """The class, to derive from."""
    return Echo


@pytest.fixture(params=[RIAL, DIAL])
def learner(request):
    return request.param
