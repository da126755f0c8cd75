"""A suite's env as it was given: an id, a function or an object, and the tasks that it draws."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import gymnasium as gym

from metarl_agents.importing import imported_id
from metarl_agents.rl.envs import EnvSource
from metarl_envs import DISTRIBUTIONS
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.checks import known_keys, one_of
from metarl_envs.streams import generator


def _made(env_id: str, /, **arguments: Any) -> Any:
    env = gym.make(env_id, **arguments)
    return env.unwrapped if env_id in DISTRIBUTIONS else env


def maker(env: Any, arguments: Mapping[str, Any], *, game: bool = False) -> Any:
    """What an `EnvSource` takes: a function of no arguments, or the object itself."""
    if isinstance(env, str) and not game:
        env_id = one_of("env id", imported_id(env), gym.registry)
        if is_dataclass(distribution := DISTRIBUTIONS.get(env_id)):
            names = [each.name for each in fields(distribution)]
            known_keys("key of env_args", arguments, [*names, "time_feature"])
        return partial(_made, env_id, **arguments)
    if isinstance(env, str):
        return partial(GAMES[one_of("game id", imported_id(env), GAMES)], **arguments)
    if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
        return partial(env, **arguments)
    if not hasattr(env, "step"):
        raise TypeError(
            f"a suite takes an id, a function that makes an env, or an env; got {env!r}"
        )
    if arguments:
        raise ValueError("env_args need an id or a function; an env object is played as it stands")
    return env


def name_of_env(env: Any) -> str:
    """Its id, or else the name of its function or class."""
    while isinstance(env, partial):
        env = env.func
    if isinstance(env, str):
        return env.rpartition(":")[2]
    name = getattr(env, "__name__", None) or type(getattr(env, "unwrapped", env)).__name__
    return "your env" if name == "<lambda>" else name


def in_words(env: Any, arguments: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"{name_of_env(env)} ({settings})" if settings else name_of_env(env)


def draw_tasks(source: EnvSource, count: int, split: str, seed: int) -> Any:
    """The same tasks whenever it is asked, and others for each split."""
    if source.is_native:
        return source.env.sample_tasks(count, seed=seed, split=split)
    return source.sample_tasks(count, generator(seed, "suite tasks", split), split, apart=False)
