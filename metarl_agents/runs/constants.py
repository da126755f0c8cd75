"""The numbers that an env's wrappers were given, whose effect a short play may never meet."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from numbers import Real
from types import FunctionType
from typing import Any

import numpy as np

from metarl_agents.rl.running import layers

_MOST_NUMBERS = 32
_DEEPEST = 3


def _numbers_in(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A number, a short array or dict of them, or those that a function holds or reads."""
    if isinstance(value, Real | np.bool_ | tuple | list | np.ndarray):
        with suppress(ValueError):  # a ragged list
            array = np.asarray(value)
            if array.dtype.kind in "biuf" and array.size <= _MOST_NUMBERS:
                yield name, np.nan_to_num(array).tolist()
        return
    inner: dict[str, Any] = {}
    if isinstance(value, dict) and len(value) <= _MOST_NUMBERS:
        inner = {str(key): each for key, each in value.items() if isinstance(key, str | int)}
    elif isinstance(value, partial):
        inner = {"func": value.func, "args": value.args, **value.keywords}
    elif isinstance(value, FunctionType):
        with suppress(ValueError):  # a variable that is not yet assigned
            used = inspect.getclosurevars(value)
            inner = {**used.globals, **used.nonlocals, "defaults": value.__defaults__}
        # Which literals the compiler keeps depends on its version.
        literals = [each for each in value.__code__.co_consts if isinstance(each, Real)]
        inner["numbers (Python {}.{})".format(*sys.version_info)] = literals
    for key, each in inner.items() if depth < _DEEPEST else ():
        yield from _numbers_in(f"{name}.{key}", each, depth + 1)


def wrapper_constants(env: Any) -> dict[str, Any]:
    """Those attributes of each wrapper that are named like an argument of its constructor.

    Any other may be a count, a time or the current task. A seed makes no other env.
    """
    found: dict[str, Any] = {}
    for number, layer in enumerate(reversed([*layers(env)][:-1]), 1):
        attributes = vars(layer)
        for name in inspect.signature(type(layer).__init__).parameters:
            value = attributes.get(name, attributes.get(f"_{name}"))
            found.update(_numbers_in(f"wrapper {number}, {type(layer).__name__}.{name}", value))
    return {key: value for key, value in found.items() if "seed" not in key.rpartition(".")[2]}
