"""A checksum of any data that is the same in every process: tasks, weights and code."""

import hashlib
import io
import logging
import math
import os
from collections.abc import Iterator, Mapping
from enum import Enum
from fractions import Fraction
from itertools import count
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_DEPTH = 12
_LONGEST_TEXT = 80
INERT = (ModuleType, io.IOBase, logging.Logger, np.random.Generator, np.random.RandomState)


def _short(text: str | bytes) -> str:
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    return hashlib.sha256(data).hexdigest()[:8]


def as_scalar(value: Any) -> tuple[Any, ...]:
    """The value as JSON, in a tuple; empty if it is no single value."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum | Fraction | complex | range | os.PathLike):
        value = str(value)
    if isinstance(value, bytes) or (isinstance(value, str) and len(value) > _LONGEST_TEXT):
        return (_short(value),)
    if isinstance(value, float) and not math.isfinite(value):
        return (str(value),)
    return (value,) if value is None or isinstance(value, int | float | str) else ()


def digest(value: Any, most: int | None = None) -> str:
    """SHA-256 of data, the same in every process. Only the first `most` objects are read."""
    total, read = hashlib.sha256(), count()
    seen: dict[int, Any] = {}  # holds each object, so that its id is not used again

    def add(item: Any, depth: int) -> None:
        if hasattr(item, "detach") and hasattr(item, "numpy") and not isinstance(item, type):
            item = item.detach().cpu()
            item = (item.double() if item.is_floating_point() else item).numpy()
        if scalar := as_scalar(item):
            total.update(ascii(scalar).encode())
        elif isinstance(item, np.ndarray) and item.dtype != object:
            total.update(str(item.shape).encode() + item.tobytes())
        elif depth < _DEPTH and id(item) not in seen and not isinstance(item, INERT):
            if not isinstance(item, list | tuple):  # equal constants may or may not be one object
                seen[id(item)] = item
            total.update(getattr(item, "__qualname__", type(item).__qualname__).encode())
            for part in _contents(item):
                if most is not None and next(read) >= most:
                    return
                add(part, depth + 1)

    add(value, 0)
    return total.hexdigest()


def _contents(item: Any) -> Iterator[Any]:
    if isinstance(item, set | frozenset):
        yield from sorted(map(digest, item))
    elif isinstance(item, Mapping):
        yield len(item)
        yield from (part for pair in item.items() for part in pair)
    elif isinstance(item, list | tuple | np.ndarray):
        yield len(item)
        yield from item
    elif isinstance(item, FunctionType):
        yield instructions(item.__code__)
        yield from (item.__defaults__, enclosed(item))
    elif is_network(item):
        yield item.state_dict()
    elif not isinstance(item, type):
        yield attributes_of(item)


def is_network(item: Any) -> bool:
    """Whether it is a torch module, whose mode and hooks are no part of what it has learned."""
    return hasattr(type(item), "named_modules") and hasattr(type(item), "state_dict")


def attributes_of(item: Any) -> dict[str, Any]:
    slots = [name for base in type(item).__mro__ for name in vars(base).get("__slots__", ())]
    own = {name: getattr(item, name) for name in slots if hasattr(item, name)}
    return {**own, **getattr(item, "__dict__", {})}


def codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def instructions(code: CodeType) -> list[Any]:
    """All that it does, without where it stands in its file."""
    return [
        (each.co_code, each.co_names, [c for c in each.co_consts if not isinstance(c, CodeType)])
        for each in codes(code)
    ]


def enclosed(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not yet assigned
            continue
    return found
