"""The spaces of anyone's env in flat form: actions by number, their masks, and pictures' scales."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray


def bits_as_choices(space: spaces.Space[Any]) -> Any:
    """A `MultiBinary` as the `MultiDiscrete` with the same members; any other space as it is."""
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiDiscrete(np.full(space.shape, 2), np.int8)
    return space


def action_count(space: spaces.Space[Any]) -> int:
    """How many actions there are. Those of a `MultiDiscrete` are numbered in row-major order."""
    space = bits_as_choices(space)
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return math.prod(space.nvec.ravel().tolist())
    raise TypeError(f"a channel needs Discrete or MultiDiscrete actions, got {space}")


def numbered_action(space: Any, number: int) -> Any:
    """The action of a space that `action_count` gives this number."""
    if isinstance(space, spaces.Discrete):
        return space.dtype.type(space.start + number)
    space = bits_as_choices(space)
    parts = np.reshape(np.unravel_index(number, space.nvec.ravel()), space.shape)
    return (space.start + parts).astype(space.dtype)


def legal_actions(space: Any, observation: Any, info: Any) -> NDArray[np.bool_] | None:
    """The `action_mask` of an observation or an info, with an entry for each numbered action."""
    for holder in (info, observation):
        if isinstance(holder, Mapping) and (mask := holder.get("action_mask")) is not None:
            if isinstance(space, spaces.Discrete):
                return np.asarray(mask, np.bool_)
            sizes = bits_as_choices(space).nvec.ravel()
            parts = np.split(np.hstack(mask).astype(np.bool_), sizes.cumsum()[:-1])
            return np.logical_and.reduce(np.meshgrid(*parts, indexing="ij")).ravel()  # type: ignore[no-any-return]
    return None


def picture_scales(space: spaces.Space[Any]) -> NDArray[np.float32]:
    """A divisor for each flattened value: its upper bound in a `uint8` picture, and else 1."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return np.concatenate([picture_scales(part) for part in parts])
    if isinstance(space, spaces.Box) and space.dtype == np.uint8:
        return np.maximum(space.high, 1).astype(np.float32).ravel()
    return np.ones(spaces.flatdim(space), np.float32)
