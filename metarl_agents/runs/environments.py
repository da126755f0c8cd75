"""Making a run's env from what the user typed, and rebuilding it from a file."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym

from metarl_agents.identity import contents, names_data
from metarl_agents.registry import Algorithm
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.record import EnvRecord
from metarl_agents.runs.settings import as_keywords
from metarl_agents.runs.snapshot import Snapshot
from metarl_agents.runs.spaces import stand_in
from metarl_envs import DISTRIBUTIONS
from metarl_envs.adapters.game_registry import GAMES, RULES
from metarl_envs.adapters.task_api import COMMON_ARGUMENTS
from metarl_envs.checks import one_of


def own_ids() -> list[str]:
    """The ids that `metarl_envs` can make without importing anything."""
    return [*DISTRIBUTIONS, *GAMES]


def make_env(source: str | Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The env for a registered id, or from a function.

    Gymnasium imports the module behind an id, so an id from a file must pass `can_rebuild` first.
    """
    if callable(source):
        env = source(**arguments)
        if not hasattr(env, "step"):
            raise TypeError(f"the function that makes the env returned {env!r}, not an env")
        return env
    if not isinstance(source, str):
        raise TypeError(f"env must be an id or a function that makes the env, got {source!r}")
    if source in GAMES:
        return GAMES[source](**arguments)
    if source not in gym.registry and ":" not in source:
        one_of("env", source, own_ids())
    try:
        return gym.make(source, **arguments)
    except TypeError as error:  # Gymnasium appends all the keywords, ours among them
        raise TypeError(str(error).partition(" was raised from ")[0]) from error
    except gym.error.Error as error:
        raise ValueError(f"cannot make {source}: {error}") from error


def source_of(
    env: Any, arguments: Mapping[str, Any], lanes: int | None = None, workers: int = 1
) -> EnvSource:
    """An id or a function is made with `arguments`, as often as needed. An env is taken as is."""
    if hasattr(env, "step") and not isinstance(env, type):
        if arguments:
            raise ValueError(
                f"the env is already made, so it cannot be given {min(arguments)}; "
                "pass an id, or a function that takes that argument"
            )
        return EnvSource(env, lanes, workers)
    maker = GAMES.get(env, env) if isinstance(env, str) else env  # a worker may lack the id
    source = EnvSource(partial(make_env, maker, arguments), lanes, workers)
    if not isinstance(env, str) and source.repeats_its_env():
        source = EnvSource(source.env, lanes, workers)
    source.arguments = arguments
    return source


def default_env(algorithm: Algorithm) -> str:
    if algorithm.default_env is None:
        raise ValueError(f"{algorithm.title} has no default_env, so give it one with --env or env=")
    return algorithm.default_env


def parameters_of(source: Any) -> list[str]:
    """The names of an env's arguments, as far as they can be told without making it."""
    maker: Any = source
    if isinstance(source, str):
        maker = DISTRIBUTIONS.get(source) or RULES.get(source)
        if maker is None and source in gym.registry:
            maker = gym.registry[source].entry_point
    try:
        parameters = inspect.signature(maker).parameters.values()
    except (TypeError, ValueError):
        return []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return [*names, *COMMON_ARGUMENTS] if maker in DISTRIBUTIONS.values() else names


def can_rebuild(record: EnvRecord) -> bool:
    """Only ids registered with `metarl_envs` count: Gymnasium would import any other's module."""
    paths = {name: record.arguments.get(name, "") for name in record.data}
    data_is_there = all(
        names_data(path) and record.data[name] in (None, contents(path))
        for name, path in paths.items()
    )
    return record.id in own_ids() and record.rebuildable and not record.wrappers and data_is_there


def env_of(stored: Snapshot) -> Callable[[], Any]:
    """A function that makes a stored run's env again, or else a stand-in with its spaces."""
    record = stored.record.env
    if can_rebuild(record):
        return partial(make_env, record.id, as_keywords(record.arguments))
    return partial(stand_in, record, stored.spaces)
