"""What a result says of a user's agent: the values that were passed, and checksums of the rest."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from metarl_agents import identity
from metarl_agents.benchmark.digests import as_scalar

_LONGEST_SHOWN = 200  # characters of one argument


def as_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON values."""

    def plain(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return as_settings(value)
        if isinstance(value, list | tuple):
            return [plain(key, entry) for entry in value]
        if not (scalar := (value,) if isinstance(value, str) else as_scalar(value)):
            raise TypeError(f"settings must be numbers, text or lists, but {key} is {value!r:.60}")
        return scalar[0]

    return {str(key): plain(key, value) for key, value in settings.items()}


def passed_settings(agent: Any) -> dict[str, Any]:
    """The arguments of a `partial`, each as a checksum unless it is short and plain.

    Arrays and networks are what training gave, and no settings.
    """
    settings = {}
    for name, value in _arguments(agent).items():
        if not (isinstance(value, np.ndarray) or hasattr(value, "detach") or _has_state(value)):
            settings[name] = identity.checksum(value)
            with suppress(TypeError):
                plain = as_settings({name: value})
                settings |= plain if len(str(plain)) <= _LONGEST_SHOWN else {}
    return settings


def held_checksums(agent: Any) -> dict[str, str]:
    """Of each value that it holds, or that its own functions name. No value is looked into."""
    values = {"": agent, **_attributes(agent)}
    for function in [value for value in values.values() if isinstance(value, FunctionType)]:
        with suppress(ValueError):  # a variable that is not assigned yet
            named = inspect.getclosurevars(function)
            values |= {f"{k} variable": v for k, v in {**named.globals, **named.nonlocals}.items()}
    checksums = {}
    for name, value in values.items():
        with suppress(Exception):  # a value that cannot be read must not stop a score
            checksums[name] = identity.checksum(value.state_dict() if _has_state(value) else value)
    return checksums


def code_checksum(agent: Any) -> str:
    """Of the user's files, and of where its functions stand in them: two may share a name."""
    functions = [f for f in (agent, *_attributes(agent).values()) if isinstance(f, FunctionType)]
    places = [list(function.__code__.co_positions()) for function in functions]
    return identity.checksum([sorted(identity.sources([agent]).items()), places])


def _has_state(value: Any) -> bool:
    return hasattr(type(value), "state_dict")


def _arguments(agent: Any) -> dict[str, Any]:
    if not isinstance(agent, partial):
        return {}
    return {f"argument {i}": value for i, value in enumerate(agent.args)} | agent.keywords


def _attributes(agent: Any) -> dict[str, Any]:
    """With the methods of the user's classes."""
    if isinstance(agent, partial):
        return {"function": agent.func, **_attributes(agent.func), **_arguments(agent)}
    if inspect.ismethod(agent):
        return {"self": agent.__self__, **_attributes(agent.__self__)}
    bases = [code for code in identity.users_code([agent]) if isinstance(code, type)]
    members = {name: value for base in reversed(bases) for name, value in vars(base).items()}
    values = members | dict(getattr(agent, "__dict__", {}))
    return {k: v for k, v in values.items() if isinstance(v, FunctionType) or k[:2] != "__"}
