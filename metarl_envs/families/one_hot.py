"""The observations of every family whose states can be counted."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.arrays import Array, one_hot


@lru_cache(maxsize=8)
def one_hot_rows(size: int) -> NDArray[np.float32]:
    """Each state's observation. Envs share it, so it is read-only."""
    rows = np.eye(size, dtype=np.float32)
    rows.setflags(write=False)
    return rows


def one_hot_from(rows: NDArray[np.float32], state: Array) -> Array:
    """`one_hot(state)`. In NumPy, a copy from `one_hot_rows` is several times quicker."""
    if type(state) is int:
        return rows[state].copy()
    return rows.take(state, 0) if type(state) is np.ndarray else one_hot(state, len(rows))


def hot_index(observations: NDArray[Any], size: int) -> NDArray[np.intp]:
    """Which of the first `size` columns is set. A product is quicker than argmax on short rows."""
    numbers = np.arange(size, dtype=np.float32)
    return np.asarray(np.asarray(observations)[..., :size] @ numbers, np.intp)
