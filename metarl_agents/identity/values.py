"""Checksums of values, of data and of what an object holds; and how two sets of them differ."""

import dataclasses
import hashlib
import inspect
import os
import re
import weakref
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import Env, Space

from metarl_agents.identity.code import Checksums, definition, hashed, is_users

_SCALARS = (Number, str, bytes, np.generic, Enum, range, os.PathLike)
_NO_VALUES = (type, ModuleType, Space)
_DEEPEST = 8
_MOST_FILES, _MOST_BYTES = 10_000, 2**31

_first_values: dict[int, Checksums] = {}
"""By an object's id: what the attributes that play has changed were when it was first given."""


def checksum(value: Any, holder: Any = None) -> str:
    """Of numbers, text, arrays and containers of them. Any other object counts by its name.

    With the `holder` of the value, an object also counts by its own attributes.
    """
    return hashed(*_parts(value, _DEEPEST, None if holder is None else {id(holder)}))


def _parts(value: Any, depth: int, opened: set[int] | None) -> Iterator[Any]:
    if _is_tensor(value):
        value = value.detach().cpu().to_dense()
        value = (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.shape, value.tobytes())
    elif value is None or isinstance(value, _SCALARS):
        yield value.item() if isinstance(value, np.generic) else value
    elif depth and isinstance(value, set | frozenset):
        yield sorted(map(checksum, value))
    elif depth and (members := _members(value)) is not None:
        yield len(members)
        for member in members:
            yield from _parts(member, depth - 1, opened)
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__)
        if depth and opened is not None and not isinstance(value, _NO_VALUES):
            yield from _parts(_values_in(value, opened), depth - 1, opened)


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "detach") and hasattr(type(value), "numpy")


def _values_in(thing: Any, opened: set[int]) -> dict[str, Any]:
    """All the attributes of an object of the user's; the numbers and text of a library's."""
    if id(thing := thing.unwrapped if isinstance(thing, Env) else thing) in opened:
        return {}
    opened.add(id(thing))
    values = {k: v for k, v in attributes(thing).items() if not k.startswith("_np_random")}
    if is_users(type(thing)):
        return values
    return {
        k: v for k, v in values.items() if isinstance(v, (*_SCALARS, np.ndarray)) or _is_tensor(v)
    }


def _members(value: Any) -> list[Any] | None:
    """What a container, a record or a function was given."""
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple | np.ndarray):
        return list(value.flat if isinstance(value, np.ndarray) else value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Namespace | SimpleNamespace):
        return [vars(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [{field.name: getattr(value, field.name, 0) for field in dataclasses.fields(value)}]
    if isinstance(value, FunctionType):
        with suppress(ValueError):  # a variable that is not assigned yet
            outer = inspect.getclosurevars(value)
            read = {**outer.globals, **outer.nonlocals}
            source = definition(value.__code__) if is_users(value) else value.__name__
            return [
                source,
                value.__defaults__,
                {k: _as_read(read[k], source) for k in sorted(read)},
            ]
    return None


def _as_read(variable: Any, source: str) -> Any:
    """A function's outer variable. Of a record, such as `args`, only the fields that it names."""
    if isinstance(variable, (*_SCALARS, np.ndarray, tuple)):
        return variable
    named = isinstance(variable, Namespace | SimpleNamespace) or is_users(type(variable))
    fields = variable if isinstance(variable, Mapping) else attributes(variable) if named else {}
    return {word: fields[word] for word in re.findall(r"\w+", source) if word in fields}


def contents(path: str | os.PathLike[str]) -> str | None:
    """The checksum of a data file or folder, wherever it lies; None if it is too large to read.

    It is "" for a folder that is empty, or that holds a run or the working directory.
    """
    root, files = Path(path).expanduser(), []
    if Path.cwd().is_relative_to(root.resolve()):
        return ""
    for file in root.rglob("*") if root.is_dir() else [root]:
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(root).parts):
            files.append((file, file.stat()))
        if file.name == ".metarl.lock" or (file != root and file.name == "metrics.jsonl"):
            return ""
        if len(files) > _MOST_FILES:
            return None
    if sum(stat.st_size for _, stat in files) > _MOST_BYTES:
        return None
    listed = (
        (file.relative_to(root).as_posix(), _file_checksum(file, stat.st_size, stat.st_ctime_ns))
        for file, stat in files
    )
    return checksum(sorted(listed)) if files else ""


@lru_cache(_MOST_FILES)
def _file_checksum(file: Path, size: int, changed: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def names_data(value: Any) -> bool:
    """Whether a value is the path of a file or folder with `contents`."""
    named = isinstance(value, str | os.PathLike) and os.fspath(value) != ""
    found = named and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    return found and contents(value) != ""


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own attributes, over those that the user's classes give it."""
    found: dict[str, Any] = {}
    for base in filter(is_users, reversed(type(thing).__mro__)):
        found |= {k: v for k, v in vars(base).items() if not hasattr(v, "__get__")}
    found |= getattr(thing, "__dict__", {})
    return {name: value for name, value in found.items() if not name.startswith(("__", "_abc"))}


def held(thing: Any) -> Checksums:
    """A checksum of each value that an object held when it was first given, by attribute.

    None is a value only for an argument of the constructor: elsewhere it waits for `reset`.
    """
    arguments = inspect.signature(type(thing).__init__).parameters
    found: Checksums = {}
    for name, value in attributes(thing).items():
        if names_data(value):
            found[name] = contents(value)
        elif name in ("env", "aec_env") and hasattr(value, "step"):
            continue  # a wrapper's env is a layer of its own
        elif value is not None or name.lstrip("_") in arguments:
            found[name] = checksum(value, thing)
    found |= _first_values.get(id(thing), {})
    return {name: value for name, value in found.items() if value != ""}


@contextmanager
def in_play(things: Iterable[Any]) -> Iterator[None]:
    """What changes in these objects meanwhile is their state, which `held` then looks past."""
    before = [(thing, held(thing)) for thing in things]
    try:
        yield
    finally:
        for thing, old in before:
            fix_values(thing, {name: old.get(name, "") for name in unlike(old, held(thing))})


def unlike(one: Checksums, other: Checksums) -> list[str]:
    return [name for name in one | other if one.get(name, "") != other.get(name, "")]


def fix_values(thing: Any, values: Checksums) -> None:
    """From now on `held` gives these for the object; "" leaves an attribute out."""
    if values:
        if id(thing) not in _first_values:
            weakref.finalize(thing, _first_values.pop, id(thing), None)
        _first_values.setdefault(id(thing), {}).update(values)


def changed_values(stored: Checksums, now: Checksums) -> list[str]:
    """The attributes that both have, and that differ or cannot be compared, in words."""
    return [
        f"{name} has changed" if stored[name] and now[name] else f"{name} cannot be compared"
        for name in stored
        if name in now and (stored[name] != now[name] or now[name] is None)
    ]


def differences(stored: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The settings that differ, in words."""
    return [
        f"{name} is {stored.get(name)!r}, not {now.get(name)!r}"
        for name in {**stored, **now}
        if stored.get(name) != now.get(name)
    ]


def first_few(changes: list[str]) -> str:
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if changes[3:] else "")
