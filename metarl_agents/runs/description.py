"""What a run records of its env and of the user's code. Nothing here plays the env."""

import copy
import dataclasses
import inspect
import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.utils import EzPickle
from pettingzoo.utils import AssertOutOfBoundsWrapper, OrderEnforcingWrapper

from metarl_agents import identity
from metarl_agents.identity import Checksums, checksum
from metarl_agents.registry import Algorithm
from metarl_agents.rl.envs import DEFAULT_LANES, EnvSource
from metarl_agents.rl.running import layers
from metarl_agents.rl.tasks import SETTERS
from metarl_agents.runs import modules as own_modules
from metarl_agents.runs.record import MAKER, EnvRecord, RunRecord
from metarl_agents.runs.settings import as_keywords, settings_of
from metarl_agents.runs.spaces import SpacesOnly, describe_spaces
from metarl_envs import TabularDynamics, native_vector
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.adapters.game_spaces import ZERO_UNLESS_STATED
from metarl_envs.adapters.native import is_untouched
from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.files import library_versions

_ONLY_CHECKING = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    OrderEnforcingWrapper,
    AssertOutOfBoundsWrapper,
)
_NO_SETTINGS = {"render_mode", "metadata", "spec", "_cached_spec"}
_NO_SETTINGS |= {"_np_random", "_np_random_seed", "np_random"}
_EVERY_ENVS = ("builtins", "typing", "abc", "gymnasium.core", "gymnasium.utils", "pettingzoo.utils")
_TRANSFORMS: dict[Any, str] = {
    (wrappers.TimeLimit, wrappers.RecordEpisodeStatistics, wrappers.RecordVideo): "",
    (wrappers.RenderCollection, wrappers.HumanRendering): "",
    gym.ObservationWrapper: "observations",
    gym.ActionWrapper: "actions",
    (gym.RewardWrapper, wrappers.NormalizeReward): "rewards",
}
"""What a wrapper declares, by its class, that it changes."""
ANYTHING = "anything"
_DRAWN: dict[Any, list[str]] = {}
_versions = cache(library_versions)


def env_layers(env: Any) -> list[Any]:
    """The wrappers that do more than check, and the env."""
    return [layer for layer in layers(env) if type(layer) not in _ONLY_CHECKING]


def valued_layers(env: Any) -> list[Any]:
    """Those whose attributes count. An untouched env of ours is all said by its arguments."""
    *outer, inner = env_layers(env)
    return outer if is_untouched(inner) else [*outer, inner]


def _labels(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON. Any other value becomes its type's name, which unlike its repr holds no address."""

    def label(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"

    text = json.dumps({k: v for k, v in arguments.items() if k != "render_mode"}, default=label)
    labels: dict[str, Any] = json.loads(text, parse_constant=str)
    return labels


def _wrapper_label(wrapper: Any) -> str:
    saved = _labels(vars(wrapper).get("_saved_kwargs", {}))  # Gymnasium's RecordConstructorArgs
    return f"{type(wrapper).__name__}({', '.join(f'{k}={v}' for k, v in saved.items())})"


def _name_and_arguments(env: Any) -> tuple[str, Mapping[str, Any]]:
    if type(env) is TaskEnv:
        keys = [field.name for field in dataclasses.fields(env.distribution) if field.init]
        arguments = {key: getattr(env.distribution, key) for key in keys}
        return env.env_id, arguments | {"time_feature": env.time_feature}
    if getattr(env, "env_id", None) in GAMES:
        return env.env_id, env.arguments
    if isinstance(spec := getattr(env, "spec", None), gym.envs.registration.EnvSpec):
        return spec.id, spec.kwargs
    name = getattr(env, "metadata", {}).get("name", type(env).__name__)
    if identity.is_users(type(env)):  # what it hands to EzPickle need not be what it was given
        return name, {}
    return name, vars(env).get("_ezpickle_kwargs", {})  # as PettingZoo's own envs keep them


def _drawn_by_constructor(layer: EzPickle) -> list[str]:
    """The attributes in which two new ones differ. A copy of an `EzPickle` is a new one."""
    key = type(layer), checksum(layer.__getstate__())
    if key not in _DRAWN:
        _DRAWN[key] = identity.unlike(*(identity.held(copy.copy(layer)) for _ in range(2)))
    return _DRAWN[key]


def _leave_out_chance(source: EnvSource) -> None:
    """What an env draws as it is made, such as a first task, makes it no other env."""
    if (second := source.second()) is not None:
        for layer, other in zip(env_layers(source.env), env_layers(second), strict=False):
            drawn = identity.unlike(identity.held(layer), identity.held(other))
            identity.fix_values(layer, dict.fromkeys(drawn, ""))


def _values(layer: Any) -> Checksums:
    """A library's wrapper declares which of its attributes are arguments. Others do not."""
    ignored = [
        *_NO_SETTINGS,
        *(_drawn_by_constructor(layer) if isinstance(layer, EzPickle) else ()),
    ]
    # Its task is no part of it, nor is its state, unless that is also an argument.
    cls: Any = type(layer)
    arguments = inspect.signature(cls.__init__).parameters.keys()
    ignored += identity.assigned_in(cls, SETTERS)
    ignored += identity.assigned_in(cls, ("reset", "step")) - arguments
    ignored += [] if identity.is_users(type(layer)) else ["_ezpickle_kwargs"]
    values = {k: v for k, v in identity.held(layer).items() if k not in ignored}
    saved = vars(layer).get("_saved_kwargs")
    if saved is None or identity.is_users(type(layer)):
        return values
    return {k: v for k, v in values.items() if k.lstrip("_") in (*saved, "saved_kwargs")}


def _transform(wrapper: Any) -> str:
    declared = (what for kind, what in _TRANSFORMS.items() if isinstance(wrapper, kind))
    passes_on = all(getattr(type(wrapper), m) is getattr(gym.Wrapper, m) for m in ("step", "reset"))
    return next(declared, "" if passes_on else ANYTHING)


def _rules(env: Any) -> list[Any]:
    """The objects that an env of ours plays by."""
    found = (vars(env).get(name) for name in ("distribution", "dynamics", "rules"))
    return [each for each in found if each is not None]


def _kinds(env: Any, outermost: Any) -> list[str]:
    """Its classes, or those of its rules, each with its channel. States by number are one kind."""
    rules = _rules(env)[-1:] if type(env).__module__.startswith("metarl_envs.") else []
    classes = type((rules or [env])[0]).__mro__
    names = [cls.__name__ for cls in classes if not cls.__module__.startswith(_EVERY_ENVS)]
    numbered = isinstance(getattr(env, "observation_space", None), gym.spaces.Discrete)
    if numbered or TabularDynamics in classes:
        names.append("states")
    if getattr(env, "time_feature", False):
        return [f"{name} with the time" for name in names]
    if (channel := getattr(outermost, "channel", None)) is not None:
        layout = [getattr(channel, name, None) for name in ("num_messages", "hears", "turn")]
        return [f"{name} {checksum(layout)[:8]}" for name in names]
    return names


def describe_env(env: Any, made_with: Mapping[str, Any] | None = None) -> EnvRecord:
    """Name the env and its wrappers, and say whether that is enough to make it again.

    A foreign env need not tell its arguments, so a caller who knows them passes `made_with`.
    """
    if isinstance(env, SpacesOnly):
        return env.record
    *outer, inner = env_layers(env)
    name, arguments = _name_and_arguments(inner)
    untouched = native_vector(inner, 1) is not None
    # JSON may lose nothing of the arguments.
    plain = untouched and repr(as_keywords(_labels(arguments))) == repr(as_keywords(arguments))
    if outer or not plain:
        arguments = {**arguments, **(made_with or {})}
    labels = _labels(arguments)
    # Ours keep a path in full, so a word such as "easy" is never taken for a folder of that name.
    paths = [k for k in labels if identity.names_data(labels[k])]
    paths = [k for k in paths if not untouched or os.path.isabs(labels[k])]  # noqa: PTH117
    checksums: Checksums = {"the spaces": checksum(describe_spaces(env))}
    checksums |= {
        f"env argument {key}": checksum(arguments[key], inner)
        for key in labels
        if "<" in str(labels[key])
    }
    for layer in outer if untouched else [*outer, inner]:
        for key, value in _values(layer).items():
            key = f"{type(layer).__name__}.{key}"
            checksums[key + "'" * sum(k.rstrip("'") == key for k in checksums)] = value
    transforms = [
        [what, type(layer).__name__, checksum(_values(layer))]
        for layer in outer
        if (what := _transform(layer))
    ]
    return EnvRecord(
        name,
        labels,
        [*map(_wrapper_label, outer)],
        plain and not outer,
        {key: identity.contents(labels[key]) for key in paths},
        checksums,
        _kinds(inner, env),
        transforms,
    )


def in_full(record: EnvRecord) -> EnvRecord:
    """With the arguments that a game leaves unsaid at 0."""
    if record.id not in GAMES or not record.rebuildable:
        return record
    arguments = dict.fromkeys(ZERO_UNLESS_STATED, 0) | record.arguments
    return dataclasses.replace(record, arguments=arguments)


def describe_run(
    algorithm: Algorithm, source: EnvSource, config: Any, modules: Mapping[str, Any]
) -> RunRecord:
    """The record of a run that begins now."""
    if source.make is not None and not source.is_native and not isinstance(source.env, SpacesOnly):
        _leave_out_chance(source)
    env = describe_env(source.env, source.arguments)
    objects = [*own_modules.layers_of(modules), *_rules(env_layers(source.env)[-1])]
    makers = []
    if not env.rebuildable:  # otherwise it is the same env, whichever function made it
        objects += layers(source.env)
        makers = identity.users_code([source.make, *getattr(source.make, "args", ())])
    objects += [] if algorithm.built_in else [algorithm.trainer]
    # What they hold may be the user's too, as the function of a `TransformReward` is.
    parts = [*objects, *(v for each in objects for v in getattr(each, "__dict__", {}).values())]
    code = {"code": identity.class_sources(objects)}
    for cls in identity.users_code([] if algorithm.built_in else [algorithm.trainer]):
        values = {k: v for k, v in vars(cls).items() if k[0] != "_" and not hasattr(v, "__get__")}
        code |= {
            f"{cls.__name__}.{k}": checksum(v, cls) for k, v in values.items() if k != "Config"
        }
    if functions := [each for each in makers if not isinstance(each, type)]:
        code[MAKER] = checksum([each.__module__ + each.__qualname__ for each in functions])
    return RunRecord(
        algorithm.name,
        env,
        settings_of(config),
        own_modules.labels(modules),
        own_modules.options(modules) | {key: value for key, value in code.items() if value},
        identity.sources(parts, always=bool(makers)),
        lanes=source.lanes if source.lanes != DEFAULT_LANES else None,
        versions=dict(_versions()),
    )
