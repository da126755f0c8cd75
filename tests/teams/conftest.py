import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from metarl_agents import IPPO, MAPPO, CommNet, DialPPO, IC3Net, TarMAC


@pytest.fixture(params=[IPPO, MAPPO, DialPPO, CommNet, IC3Net, TarMAC], ids=lambda c: c.__name__)
def learner(request):
    return request.param


class Swap(ParallelEnv):
    """Two agents each see a bit, and are paid at each step for naming the other's.

    There is no channel, so silence earns half of `max_cycles`. Tests replace its parts.
    """

    max_cycles = 2

    def __init__(self):
        self.metadata, self.possible_agents = {"name": "swap"}, ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def info(self, agent):
        return {}

    def paid(self, agent, action):
        return float(action == self.bits["ab"[agent == "a"]])

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["a", "b"], 0
        self.bits = dict(zip("ab", np.random.default_rng(seed).integers(2, size=2), strict=True))
        return dict(self.bits), {agent: self.info(agent) for agent in "ab"}

    def step(self, actions):
        assert all(self.action_space(agent).contains(each) for agent, each in actions.items())
        rewards = {agent: self.paid(agent, action) for agent, action in actions.items()}
        self.time += 1
        self.agents = [] if (over := self.time == self.max_cycles) else self.agents
        flags = dict.fromkeys("ab", over), dict.fromkeys("ab", False)
        return dict(self.bits), rewards, *flags, {agent: self.info(agent) for agent in "ab"}


@pytest.fixture
def swap():
    """The class, to derive from."""
    return Swap


@pytest.fixture
def play():
    """A team's return in one game, through the PettingZoo API."""

    def one_game(team, env, seed=0):
        (observations, infos), total = env.reset(seed=seed), 0.0
        team.reset()
        while env.agents:
            observations, rewards, _, _, infos = env.step(team.act(observations, infos, env.agents))
            total += sum(rewards.values()) / len(env.possible_agents)
        return total

    return one_game
