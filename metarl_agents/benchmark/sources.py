"""A suite's env as it was given: an id, a function or an object, and the tasks that it draws."""

import random
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from metarl_agents.importing import imported_id
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.running import layers
from metarl_envs import DISTRIBUTIONS, register_distribution
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.checks import known_keys, one_of
from metarl_envs.streams import generator, reseeded

_LEGACY: Any = np.random.mtrand._rand  # what `np.random.uniform` and the like draw from


@dataclass
class Registered:
    """Makes the Gymnasium env of an id, also in a process in which nobody has registered it."""

    env_id: str
    arguments: Mapping[str, Any]

    def __post_init__(self) -> None:
        self.env_id = imported_id(self.env_id)
        self._spec = gym.registry[one_of("env id", self.env_id, gym.registry)]
        self._distribution: Any = DISTRIBUTIONS.get(self.env_id)
        if is_dataclass(self._distribution):
            names = [each.name for each in fields(self._distribution)]
            known_keys("key of env_args", self.arguments, [*names, "time_feature"])

    def __call__(self) -> Any:
        if self._distribution is None:
            return gym.make(self._spec, **self.arguments)
        if DISTRIBUTIONS.get(self.env_id) is not self._distribution:
            gym.registry.pop(self.env_id, None)
            register_distribution(self.env_id, self._distribution)
        return gym.make(self.env_id, **self.arguments).unwrapped


def maker(env: Any, arguments: Mapping[str, Any], *, game: bool = False) -> Any:
    """What an `EnvSource` takes: a function of no arguments, or the object itself."""
    if isinstance(env, str) and not game:
        return Registered(env, arguments)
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


def _own_generators(env: Any) -> Iterator[Any]:
    for layer in layers(env):
        for name, value in vars(layer).items():
            if isinstance(value, gym.Space):
                yield value.np_random
            elif (isinstance(value, np.random.Generator) and name != "_np_random") or isinstance(
                value, np.random.RandomState | random.Random
            ):
                yield value


@contextmanager
def seeded(envs: list[Any], rng: np.random.Generator) -> Iterator[None]:
    """Seed, for a while, what `reset(seed=...)` does not reach.

    Older envs draw from the global generators or from ones of their own. Left alone, these would
    give each agent other tasks, or give every lane, split and training run the same.
    """
    with ExitStack() as stack:
        for each in (random, _LEGACY, *(own for env in envs for own in _own_generators(env))):
            stack.enter_context(reseeded(each, int(rng.integers(2**31))))
        yield


def draw_tasks(source: EnvSource, count: int, split: str, seed: int) -> Any:
    """The same tasks whenever it is asked, and others for each split."""
    if source.is_native:
        return source.env.sample_tasks(count, seed=seed, split=split)
    rng = generator(seed, "suite tasks", split)
    with seeded([source.env], rng):
        return source.sample_tasks(count, rng, split)
