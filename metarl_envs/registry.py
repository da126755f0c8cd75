"""Ids in Gymnasium's and PettingZoo's registries, and the functions that they point to."""

import dataclasses
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from metarl_envs import rendering
from metarl_envs.adapters.game_registry import register_games
from metarl_envs.adapters.task_api import COMMON_ARGUMENTS
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.adapters.task_vector import TaskVectorEnv
from metarl_envs.families.checking import try_out
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.protocol import Distribution

_ENV_ARGUMENTS = (
    *COMMON_ARGUMENTS,
    "distribution",
    "num_envs",
    "autoreset_mode",
    "max_episode_steps",
)


def register_distribution(env_id: str, distribution: type[Distribution]) -> None:
    """Make `gym.make(env_id)` and `gym.make_vec(env_id)` serve a task distribution.

    It is first tried out for a few steps, unless it has an argument without a default.
    """
    methods = all(hasattr(distribution, name) for name in ("dynamics", "sample"))
    if not (isinstance(distribution, type) and dataclasses.is_dataclass(distribution) and methods):
        raise TypeError(
            "a distribution is a dataclass (the class itself) with methods dynamics() and "
            f"sample(rng, count), got {distribution!r}"
        )
    if not isinstance(env_id, str):
        raise TypeError(f"env_id must be a name such as 'mine/Name-v0', got {env_id!r}")
    if env_id.startswith("metarl/") and DISTRIBUTIONS.get(env_id) is not distribution:
        raise ValueError(f"ids under 'metarl/' are reserved, got {env_id!r}; try 'mine/Name-v0'")
    fields = [field for field in dataclasses.fields(distribution) if field.init]
    if taken := [field.name for field in fields if field.name in _ENV_ARGUMENTS]:
        raise ValueError(f"every env already has an argument {taken[0]!r}; rename that field")
    missing = dataclasses.MISSING
    if not any(field.default is missing and field.default_factory is missing for field in fields):
        try_out(distribution())
    _register(env_id)
    DISTRIBUTIONS[env_id] = distribution


def _register(env_id: str) -> None:
    gym.register(
        env_id,
        entry_point=f"{__name__}:make_env",
        vector_entry_point=f"{__name__}:make_vector_env",
        kwargs={"distribution": env_id},
        # The envs check order and actions themselves, for less than these wrappers cost.
        order_enforce=False,
        disable_env_checker=True,
    )


def register_built_ins() -> None:
    for env_id in DISTRIBUTIONS:
        _register(env_id)
    register_games()


def make_env(
    resample_task: bool | None = None, trial_episodes: int | None = None, **arguments: Any
) -> gym.Env[Any, Any]:
    env = TaskEnv(**arguments)
    if resample_task is None and trial_episodes is None:
        return env
    from metarl_envs.wrappers import wrap

    return wrap(env, resample_task=resample_task, trial_episodes=trial_episodes)


make_env.metadata = rendering.METADATA  # type: ignore[attr-defined]  # gym.make reads it


def make_vector_env(
    resample_task: bool | None = None, trial_episodes: int | None = None, **arguments: Any
) -> VectorEnv[Any, Any, Any]:
    envs = TaskVectorEnv(**arguments)
    if resample_task is None and trial_episodes is None:
        return envs
    from metarl_envs.wrappers import wrap_vector

    return wrap_vector(envs, resample_task=resample_task, trial_episodes=trial_episodes)
