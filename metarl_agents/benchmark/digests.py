"""The checksum of tasks and of recorded play. Suites pin it, so it must never change."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from fractions import Fraction
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from metarl_agents.identity import checksum
from metarl_envs.tasks.records import Tasks

_DEEPEST, _LONGEST_TEXT = 12, 80
_NO_DATA = (ModuleType, np.random.Generator, np.random.RandomState)
_MOST_COMPARED, _MOST_DRAWS = 1000, 4


def as_scalar(value: Any) -> tuple[Any, ...]:
    """The value as JSON, in a tuple; empty if it is no single value. Long text is a checksum."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Enum | Fraction | complex | range | os.PathLike):
        value = str(value)
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        value = value.encode(errors="backslashreplace")
    if isinstance(value, bytes):
        return (hashlib.sha256(value).hexdigest()[:8],)
    if isinstance(value, float) and not math.isfinite(value):
        return (str(value),)
    return (value,) if value is None or isinstance(value, int | float | str) else ()


def digest(value: Any) -> str:
    """SHA-256 of data, the same in every process."""
    total = hashlib.sha256()
    seen: dict[int, Any] = {}  # holds each object, so that its id is not used again

    def add(item: Any, depth: int) -> None:
        if hasattr(type(item), "detach") and hasattr(type(item), "numpy"):  # a tensor
            item = item.detach().cpu()
            item = (item.double() if item.is_floating_point() else item).numpy()
        if scalar := as_scalar(item):
            total.update(ascii(scalar).encode())
        elif isinstance(item, np.ndarray) and item.dtype != object:
            total.update(str(item.shape).encode() + item.tobytes())
        elif depth < _DEEPEST and id(item) not in seen and not isinstance(item, _NO_DATA):
            if not isinstance(item, list | tuple):  # equal constants may or may not be one object
                seen[id(item)] = item
            total.update(getattr(item, "__qualname__", type(item).__qualname__).encode())
            for part in _contents(item):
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
        yield checksum(item)
    elif hasattr(type(item), "named_modules"):  # a network
        yield item.state_dict()
    elif not isinstance(item, type):
        slots = [name for base in type(item).__mro__ for name in vars(base).get("__slots__", ())]
        values = {name: getattr(item, name) for name in slots if hasattr(item, name)}
        yield values | getattr(item, "__dict__", {})


def held_out(tasks: Sequence[Any], draw: Callable[[int, int], Sequence[Any]]) -> bool:
    """Whether none of the first of `tasks` is among a sample of `draw(count, seed)`, training's.

    Each draw is as large as `tasks`: a fixed pool may hold no more, and an env that seeds itself
    may repeat only a draw of the same size.
    """
    tested, count = _checksums(tasks[:_MOST_COMPARED]), len(tasks)
    seeds = range(min(_MOST_DRAWS, math.ceil(_MOST_COMPARED / count)))
    return all(tested.isdisjoint(_checksums(draw(count, seed)[:_MOST_COMPARED])) for seed in seeds)


def _checksums(tasks: Any) -> set[object]:
    if isinstance(tasks, Tasks):  # row by row, which is far quicker than task by task
        rows = zip(*tasks.arrays.values(), strict=True)
        return {tuple(hash(part.tobytes()) for part in row) for row in rows}
    return set(map(digest, tasks))
