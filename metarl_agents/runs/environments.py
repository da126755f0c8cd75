"""Making a run's env from what the user typed, describing it, and rebuilding it from a file."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from pettingzoo.utils import AssertOutOfBoundsWrapper, OrderEnforcingWrapper

from metarl_agents.registry import ALGORITHMS
from metarl_agents.runs.folder import Snapshot
from metarl_agents.runs.record import EnvRecord, RunRecord, as_keywords, differences, settings_of
from metarl_agents.runs.spaces import describe_spaces, stand_in
from metarl_envs import DISTRIBUTIONS, native_vector, switch_riddle_v0
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.checks import one_of
from metarl_envs.registry import RIDDLE_ID

_ONLY_CHECKING = OrderEnforcing, PassiveEnvChecker, OrderEnforcingWrapper, AssertOutOfBoundsWrapper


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
    if source == RIDDLE_ID:
        return switch_riddle_v0.parallel_env(**arguments)
    if source not in gym.registry and ":" not in source:
        one_of("env", source, [*DISTRIBUTIONS, RIDDLE_ID])
    try:
        return gym.make(source, **arguments)
    except TypeError as error:  # Gymnasium appends all the keywords, ours among them
        raise TypeError(str(error).partition(" was raised from ")[0]) from error
    except gym.error.Error as error:
        raise ValueError(f"cannot make {source}: {error}") from error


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
    elif type(env) is switch_riddle_v0.parallel_env:
        name, arguments = RIDDLE_ID, dataclasses.asdict(env.rules)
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
    algorithm: str,
    env: Any,
    preset: str,
    settings: Mapping[str, Any],
    env_args: Mapping[str, Any] | None = None,
) -> RunRecord:
    """The record of a new run, with every setting filled in. `env_args` made `env`, if known."""
    cls = ALGORITHMS[algorithm].config
    names = {field.name for field in dataclasses.fields(cls)}
    for name in settings.keys() - names:
        if hasattr(env, "step") and name in describe_env(env, env_args).arguments:
            raise ValueError(
                f"{name} is an argument of the env, not a setting of {algorithm.upper()}; "
                f"give it when making the env, or in a sweep's grid as env.{name}"
            )
    config = cls.for_env(env, preset, **as_keywords(settings))
    return RunRecord(algorithm, describe_env(env, env_args), settings_of(config))


def can_rebuild(record: EnvRecord) -> bool:
    """Only ids registered with `metarl_envs` count: Gymnasium would import any other's module."""
    known = record.id == RIDDLE_ID or record.id in DISTRIBUTIONS
    return known and record.rebuildable and not record.wrappers


def env_of(stored: Snapshot, given: Any, folder: Path) -> Any:
    """The env for a stored run: `given` if it matches, else rebuilt, else its spaces alone."""
    record = stored.record.env
    if given is None:
        if can_rebuild(record):
            return make_env(record.id, as_keywords(record.arguments))
        return stand_in(record, stored.spaces)
    if not hasattr(given, "step"):
        raise TypeError(f"env must be the env itself, got {given!r}")
    ours = describe_env(given).identity()
    changes = differences({key: record.identity().get(key) for key in ours}, ours)
    if changes or describe_spaces(given) != stored.spaces:
        raise ValueError(
            f"{folder} was trained on another env ({changes or 'its spaces differ'}); "
            "pass the env that it was trained on, or none"
        )
    return given
