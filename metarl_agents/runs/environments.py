"""Making a run's env from what the user typed, describing it, and rebuilding it from a file."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from pettingzoo.utils import AssertOutOfBoundsWrapper, OrderEnforcingWrapper

from metarl_agents.registry import Algorithm
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.behaviour import Behaviour, changes_between
from metarl_agents.runs.probe import probe
from metarl_agents.runs.record import EnvRecord, RunRecord, differences
from metarl_agents.runs.settings import as_keywords, config_for, setting_names, settings_of
from metarl_agents.runs.snapshot import Snapshot
from metarl_agents.runs.spaces import SpacesOnly, describe_spaces, stand_in
from metarl_envs import DISTRIBUTIONS, native_vector
from metarl_envs.adapters.game_registry import GAMES, RULES
from metarl_envs.adapters.game_spaces import ZERO_UNLESS_STATED
from metarl_envs.adapters.task_api import COMMON_ARGUMENTS
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.checks import one_of

_ONLY_CHECKING = OrderEnforcing, PassiveEnvChecker, OrderEnforcingWrapper, AssertOutOfBoundsWrapper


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
    if not isinstance(env, str):
        try:
            source.envs(2)
        except ValueError:  # it gives one and the same env, as `lambda: env` does
            return EnvSource(source.env, lanes, workers)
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


def _labels(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON. Any other value becomes its type's name, which unlike its repr holds no address."""

    def label(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"

    text = json.dumps({k: v for k, v in arguments.items() if k != "render_mode"}, default=label)
    labels: dict[str, Any] = json.loads(text, parse_constant=str)
    return labels


def _wrapper_label(wrapper: Any) -> str:
    saved = _labels(vars(wrapper).get("_saved_kwargs", {}))  # Gymnasium's RecordConstructorArgs
    return f"{type(wrapper).__name__}({', '.join(f'{k}={v}' for k, v in saved.items())})"


def describe_env(env: Any, made_with: Mapping[str, Any] | None = None) -> EnvRecord:
    """Name the env and its wrappers, and say whether that is enough to make it again.

    A foreign env need not tell its arguments, so a caller who knows them passes `made_with`.
    """
    wrappers = []
    while hasattr(inner := vars(env).get("env", vars(env).get("aec_env")), "step"):
        if type(env) not in _ONLY_CHECKING:
            wrappers.append(_wrapper_label(env))
        env = inner
    spec = getattr(env, "spec", None)
    if type(env) is TaskEnv:
        keys = [field.name for field in dataclasses.fields(env.distribution) if field.init]
        name, arguments = env.env_id, {key: getattr(env.distribution, key) for key in keys}
        arguments["time_feature"] = env.time_feature
    elif getattr(env, "env_id", None) in GAMES:
        name, arguments = env.env_id, env.arguments
    elif isinstance(spec, gym.envs.registration.EnvSpec):
        name, arguments = spec.id, spec.kwargs
    else:
        name = getattr(env, "metadata", {}).get("name", type(env).__name__)
        arguments = vars(env).get("_ezpickle_kwargs", {})  # as PettingZoo's own envs keep them
    labels = _labels(arguments)
    plain = not wrappers and native_vector(env, 1) is not None
    if plain and repr(as_keywords(labels)) == repr(as_keywords(arguments)):  # JSON lost nothing
        return EnvRecord(name, labels)
    return EnvRecord(name, {**labels, **_labels(made_with or {})}, wrappers, rebuildable=False)


def plan_run(
    algorithm: Algorithm,
    env: Any,
    preset: str,
    settings: Mapping[str, Any],
    modules: Mapping[str, Any],
    env_args: Mapping[str, Any] | None = None,
) -> RunRecord:
    """The record of a new run, with every setting filled in. `env_args` made `env`, if known."""
    for name in settings.keys() - setting_names(algorithm.config):
        if hasattr(env, "step") and name in describe_env(env, env_args).arguments:
            raise ValueError(
                f"{name} is an argument of the env, not a setting of {algorithm.title}; "
                f"give it when making the env, or in a sweep's grid as env.{name}"
            )
    if modules and preset == "default":
        preset = getattr(algorithm.config, "preset_with_modules", preset)
    config = config_for(algorithm, env, preset, settings)
    return RunRecord(algorithm.name, describe_env(env, env_args), settings_of(config))


def can_rebuild(record: EnvRecord) -> bool:
    """Only ids registered with `metarl_envs` count: Gymnasium would import any other's module."""
    return record.id in own_ids() and record.rebuildable and not record.wrappers


def env_of(stored: Snapshot) -> Callable[[], Any]:
    """A function that makes a stored run's env again, or else a stand-in with its spaces."""
    record = stored.record.env
    if can_rebuild(record):
        return partial(make_env, record.id, as_keywords(record.arguments))
    return partial(stand_in, record, stored.spaces)


def is_built_in(record: EnvRecord) -> bool:
    """Whether the name alone says how the env behaves: an id of ours never changes its meaning."""
    return can_rebuild(record) and record.id.startswith("metarl/")


def behaviours_of(record: EnvRecord, source: EnvSource) -> list[Behaviour]:
    """How the env behaves now, if that says more than its name and can be found out."""
    if is_built_in(record) or isinstance(source.env, SpacesOnly):
        return []
    return [] if (found := probe(source)) is None else [found]


def in_full(record: EnvRecord) -> EnvRecord:
    """With the arguments that a game leaves unsaid at 0."""
    if record.id not in GAMES or not can_rebuild(record):
        return record
    arguments = dict.fromkeys(ZERO_UNLESS_STATED, 0) | record.arguments
    return dataclasses.replace(record, arguments=arguments)


def other_names(stored: EnvRecord, now: EnvRecord) -> str:
    """How two envs differ by name. An env cannot tell the arguments of a function that made it."""
    theirs, ours = in_full(stored).identity(), in_full(now).identity()
    return differences({key: theirs.get(key) for key in ours}, ours)


def check_same_env(stored: Snapshot, source: EnvSource, folder: Path) -> None:
    """Refuse an env that is not the one of a stored run."""
    if isinstance(source.env, SpacesOnly):
        return
    now = describe_env(source.env)
    changes = other_names(stored.record.env, now)
    # Format 1 did not note the dtype of a Discrete space.
    if not changes and stored.version > 1 and stored.spaces != describe_spaces(source.env):
        changes = "its spaces differ"
    if not changes and stored.behaviours:
        changes = changes_between(stored.behaviours, behaviours_of(now, source))
    if changes:
        raise ValueError(
            f"{folder} was trained on another env ({changes}); "
            "pass the env that it was trained on, or none"
        )
