from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import pytest
import torch

from metarl_agents.registry import find_algorithm


@pytest.fixture(autouse=True)
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def make_trainer() -> Callable[..., Any]:
    """A trainer on an env, or on one of ours by its short name, after `trained` iterations."""

    def make(env="TabularMDP", trained=0, algorithm="maml", policy=None, **settings):
        env = gym.make(f"metarl_envs:metarl/{env}-v0") if isinstance(env, str) else env
        found = find_algorithm(algorithm)
        trainer = found.trainer(env, found.config.for_env(env, **settings), policy)
        for _ in range(trained):
            trainer.step()
        return trainer

    return make


@pytest.fixture(params=["maml", "meta-sgd", "anil", "cavia", "promp"])
def algorithm(request) -> str:
    return request.param
