"""Actions as callers give them, checked before anything moves."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary
from numpy.typing import NDArray

_INT64, _UINT64 = np.dtype(np.int64), np.dtype(np.uint64)


def choice(action: Any, count: int, name: str = "action") -> int:
    """One of `count` discrete actions, from any integer type or a 0-d array."""
    try:
        index = operator.index(action)
    except TypeError:
        index = -1
    if 0 <= index < count:
        return index
    raise ValueError(f"{name} must be an integer from 0 to {count - 1}, got {action!r}")


def choices(actions: Any, count: int, shape: tuple[int, ...]) -> NDArray[np.int64]:
    """A batch of discrete actions."""
    given = indices = actions
    if type(given) is not np.ndarray or given.dtype is not _INT64 or given.shape != shape:
        given = _shaped(actions, shape)
        if given.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be integers from 0 to {count - 1}, got {given.dtype} values {given}"
            )
        indices = given.astype(np.int64)
    unsigned = indices.view(_UINT64)  # negative numbers become huge, so one pass tests both ends
    worst = unsigned.argmax()
    if unsigned.item(worst) >= count:
        choice(given.item(worst), count, f"actions{_index(worst, shape)}")
    return indices  # type: ignore[no-any-return]


def action_reader(space: Space[Any], lanes: int | None = None) -> Callable[[Any], Any]:
    """The check for a space: it gives int64 or float64 arrays, or without `lanes` Python's own."""
    shape = (*([] if lanes is None else [lanes]), *(space.shape or ()))
    if isinstance(space, Discrete) and not space.start:
        count = int(space.n)
        return partial(choices, count=count, shape=shape) if shape else partial(choice, count=count)
    if isinstance(space, Box) and lanes is None and len(shape) == 1:
        return partial(_finite_row, shape)  # in Python, which is quicker for so few numbers
    read = partial(_finite, shape) if isinstance(space, Box) else _whole_numbers(space, shape)
    return read if lanes else partial(_listed, read)


def _whole_numbers(space: Any, shape: tuple[int, ...]) -> Callable[[Any], NDArray[Any]]:
    if isinstance(space, MultiBinary):
        return partial(_within, shape, 0, 1)
    sizes = space.n if isinstance(space, Discrete) else space.nvec
    return partial(_within, shape, space.start, space.start + (sizes - 1))


def _listed(read: Callable[[Any], NDArray[Any]], action: Any) -> Any:
    return read(action).tolist()


def _within(shape: tuple[int, ...], low: Any, high: Any, actions: Any) -> NDArray[np.int64]:
    given = _shaped(actions, shape)
    if given.dtype.kind not in "biu" or ((given < low) | (given > high)).any():
        raise ValueError(f"the action must hold integers from {low} to {high}, got {actions!r}")
    return given.astype(np.int64)


def _finite_row(shape: tuple[int, ...], action: Any) -> list[float]:
    row: list[float] = _numbers(action, shape).tolist()
    if not all(map(math.isfinite, row)):
        raise ValueError(f"action must be finite, got {action!r}")
    return row


def _finite(shape: tuple[int, ...], actions: Any) -> NDArray[np.float64]:
    given = _numbers(actions, shape)
    finite = np.isfinite(given)
    worst = finite.argmin()
    if not finite.item(worst):
        raise ValueError(f"actions{_index(worst, shape)} is {given.item(worst)}, not finite")
    return given.astype(np.float64, copy=False)


def _index(flat: np.intp, shape: tuple[int, ...]) -> list[int]:
    return [int(i) for i in np.unravel_index(flat, shape)]


def _shaped(actions: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    try:
        given = np.asarray(actions)
    except ValueError:
        raise ValueError(f"the action must have shape {shape}, got rows of mixed length") from None
    if given.shape != shape:
        raise ValueError(f"the action must have shape {shape}, got shape {given.shape}")
    return given


def _numbers(actions: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    given = _shaped(actions, shape)
    if given.dtype.kind not in "iuf":
        raise ValueError(f"the action must hold real numbers, got {actions!r}")
    return given
