"""Actions as callers give them, checked before anything moves."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.families.navigation.rules import as_points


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
    given = _shaped(actions, shape)
    if given.dtype.kind not in "iu":
        raise ValueError(
            f"actions must be integers from 0 to {count - 1}, got {given.dtype} values {given}"
        )
    indices = given.astype(np.int64, copy=False)
    unsigned = indices.view(np.uint64)  # negative numbers become huge, so one pass tests both ends
    worst = unsigned.argmax()
    if unsigned.item(worst) >= count:
        choice(given.item(worst), count, f"actions{_index(worst, shape)}")
    return indices


def velocity(action: Any) -> complex:
    """One (x, y) action."""
    x, y = _numbers(action, (2,)).tolist()
    if not (math.isfinite(x) and math.isfinite(y)):
        raise ValueError(f"action must be finite, got {action!r}")
    return complex(x, y)


def velocities(actions: Any, lanes: int) -> NDArray[np.complex128]:
    """A batch of (x, y) actions."""
    given = _numbers(actions, (lanes, 2))
    finite = np.isfinite(given)
    worst = finite.argmin()
    if not finite.item(worst):
        raise ValueError(f"actions{_index(worst, given.shape)} is {given.item(worst)}, not finite")
    return as_points(given)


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
