import gymnasium as gym
import pytest

from metarl_agents import Agent


@pytest.fixture
def make_agent():
    """An agent on an env, or on one of ours by its short name, after `trained` iterations."""

    def make(env="TabularMDP", trained=0, algorithm="maml", **settings):
        env = gym.make(f"metarl_envs:metarl/{env}-v0") if isinstance(env, str) else env
        return Agent(env, algorithm=algorithm, **settings).learn(trained)

    return make


@pytest.fixture(params=["maml", "meta-sgd", "anil", "cavia", "promp"])
def algorithm(request) -> str:
    return request.param
