"""An algorithm's config dataclass, made from keywords and stored as JSON."""

import dataclasses
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from metarl_agents.registry import Algorithm
from metarl_envs.checks import known_keys, one_of, whole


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


def config_for(algorithm: Algorithm, env: Any, preset: str, settings: Mapping[str, Any]) -> Any:
    """The config of a new run: `settings`, over the algorithm's defaults for `env`."""
    cls = algorithm.config
    if hasattr(cls, "for_env"):
        config = cls.for_env(env, preset, **_keywords(cls, settings))
    else:
        one_of(f"preset of {algorithm.title}", preset, ["default"])
        config = config_from(cls, settings)
    whole("seed", config.seed, 0)
    whole("iterations", config.iterations, 0)
    return config
