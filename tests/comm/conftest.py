"""A small foreign env that differs from the riddle in every way that RIAL must allow."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Relay(ParallelEnv):
    """A scout sees which of three doors pays, speaks once and leaves; a runner then picks a door.

    The two have observations of different shapes and different numbers of actions, the runner's
    actions start at 5, and the game ends by truncation. Guessing earns 1/3.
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
