"""An algorithm's config dataclass, made from keywords and stored as JSON."""

import dataclasses
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from metarl_agents.legacy.runs import refuse_removed
from metarl_agents.registry import Algorithm
from metarl_agents.rl.configs import RunConfig
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs.modules import split_modules
from metarl_envs.checks import known_keys, one_of, whole

LENGTHS = ("env_steps", "iterations")


def setting_names(config: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(config) if field.init]


def plain(value: Any) -> Any:
    """For `json.dumps`: a setting that is not itself a JSON value."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: getattr(value, name) for name in setting_names(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is no JSON value")


def settings_of(config: Any) -> dict[str, Any]:
    """A config as it reads back from JSON, so that the two compare equal."""
    settings = {}
    for name in setting_names(config):
        try:
            text = json.dumps(getattr(config, name), default=plain)
        except TypeError as error:
            raise TypeError(
                f"the setting {name} cannot be stored: {error}; an object such as a network "
                "is a keyword of the algorithm, named in its `modules`"
            ) from None
        settings[name] = json.loads(text, parse_constant=str)  # infinity as "Infinity"
    return settings


def as_keywords(settings: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no tuples; a frozen dataclass has no lists."""
    return {key: as_tuples(value) for key, value in settings.items()}


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _revived(value: Any, hint: Any) -> Any:
    """What `settings_of` wrote, as the type that the field declares."""
    for kind in (hint, *get_args(hint)):
        if value is None or not isinstance(kind := get_origin(kind) or kind, type):
            continue
        if kind is list and isinstance(value, list | tuple):
            return list(value)
        if kind is float and value in ("Infinity", "-Infinity", "NaN"):
            return float(value)
        if issubclass(kind, Enum | Path) and not isinstance(value, list | tuple):
            return kind(value)
        if dataclasses.is_dataclass(kind) and isinstance(value, dict):
            return config_from(kind, value)
    return as_tuples(value)


def _keywords(cls: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    hints = {field.name: field.type for field in dataclasses.fields(cls)}
    with suppress(NameError):  # a postponed annotation of a name that is out of reach
        hints = get_type_hints(cls)
    return {name: _revived(value, hints.get(name)) for name, value in settings.items()}


def config_from(cls: Any, settings: Mapping[str, Any]) -> Any:
    """The config with those stored settings. One that was added since takes its default."""
    known_keys("setting", settings, setting_names(cls))
    return cls(**_keywords(cls, settings))


def overlaid(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A length that is given takes the place of the default's, in either unit."""
    has_length = any(given.get(key) is not None for key in LENGTHS)
    return {k: None if has_length and k in LENGTHS else v for k, v in defaults.items()} | dict(
        given
    )


def _with(config: Any, settings: Mapping[str, Any]) -> Any:
    lengths = {key: getattr(config, key) for key in LENGTHS if isinstance(config, RunConfig)}
    return (
        dataclasses.replace(config, **overlaid(lengths, settings))
        if lengths or settings
        else config
    )


def step_count(value: Any) -> Any:
    """A number of env steps may be written as 2e6."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def config_for(algorithm: Algorithm, env: Any, preset: str, settings: Mapping[str, Any]) -> Any:
    """The config of a new run: `settings`, over the algorithm's defaults for `env`."""
    cls, names = algorithm.config, setting_names(algorithm.config)
    unknown = settings.keys() - names
    refuse_removed(algorithm, unknown)
    base = getattr(env, "unwrapped", env)
    of_env = getattr(base, "distribution", None) or getattr(base, "rules", None)
    for name in sorted(unknown & getattr(of_env, "__dataclass_fields__", {}).keys()):
        raise ValueError(
            f"{name} is an argument of the env, not a setting of {algorithm.title}; "
            f"give it when making the env, or in a sweep's grid as env.{name}"
        )
    known_keys("setting", settings, names)
    if algorithm.parent is not None:  # a subclass's own defaults stand over those for the env
        own = [base for base in cls.__mro__ if not base.__module__.startswith("metarl_agents.")]
        declared = {name: getattr(cls, name) for name in names if any(name in vars(b) for b in own)}
        settings = overlaid(declared, settings)
    if hasattr(cls, "for_env"):
        config = cls.for_env(env, preset, **_keywords(cls, settings))
    else:
        one_of(f"preset of {algorithm.title}", preset, ["default"])
        config = config_from(cls, settings)
    config = _with(config, {k: settings[k] for k in LENGTHS if settings.get(k) is not None})
    for name in ("seed", *LENGTHS):
        if name == "seed" or getattr(config, name, None) is not None:
            whole(name, getattr(config, name), 0)
    return config


def split_limit(algorithm: Algorithm, settings: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """A `Config` without `env_steps` is trained until that many are played: the rest, and that."""
    rest = {k: step_count(v) if k == "env_steps" else v for k, v in settings.items()}
    limit = None if "env_steps" in setting_names(algorithm.config) else rest.pop("env_steps", None)
    return rest, None if limit is None else whole("env_steps", limit, 0)


def read_keywords(
    algorithm: Algorithm, env: Any, keywords: Mapping[str, Any]
) -> tuple[EnvSource, Any, dict[str, Any], int | None]:
    """What an agent was called with: its envs, its config, its modules and `split_limit`'s."""
    if isinstance(env, str):
        raise TypeError(f"{algorithm.title} takes an env, not the id {env!r}; make it first")
    settings, limit = split_limit(algorithm, keywords)
    of_run = {"lanes", "workers"}.difference(setting_names(algorithm.config)) & settings.keys()
    playing = {key: settings.pop(key) for key in of_run}
    source = EnvSource(env, **playing) if playing else EnvSource.of(env)
    preset, config = settings.pop("preset", "default"), settings.pop("config", None)
    modules, settings = split_modules(algorithm, settings)
    if config is None:
        config = config_for(algorithm, source.env, preset, settings)
    elif isinstance(config, type) or not dataclasses.is_dataclass(config):
        raise TypeError(f"config must be a {algorithm.config.__name__}, got {config!r:.60}")
    elif settings:
        known_keys("setting", settings, setting_names(config))
        config = _with(config, settings)
    return source, config, modules, limit
