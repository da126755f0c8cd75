from pathlib import Path

import pytest

from metarl_agents.benchmark import evaluate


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
