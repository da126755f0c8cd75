from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import pytest
import torch

from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.trainer import MAMLTrainer


@pytest.fixture(autouse=True)
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def make_trainer() -> Callable[..., MAMLTrainer]:
    """A trainer on an env, or on one of ours by its short name, after `trained` iterations."""

    def make(env: Any = "TabularMDP", trained: int = 0, **settings: Any) -> MAMLTrainer:
        env = gym.make(f"metarl_envs:metarl/{env}-v0") if isinstance(env, str) else env
        trainer = MAMLTrainer(env, MAMLConfig.for_env(env, **settings))
        for _ in range(trained):
            trainer.step()
        return trainer

    return make
