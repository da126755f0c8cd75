"""The array operations in which rules are written, so that one rule serves every form of an env.

Each takes Python scalars (a single env), NumPy arrays (a batch) and JAX arrays. So do arithmetic,
comparisons, `&`, `|`, `^` and an array's own methods. Only `assign` may change its argument.
JAX is never imported here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any
"""A Python scalar, a NumPy array or a JAX array."""

_INDEX = np.dtype(np.intp)
_SCALARS = frozenset({bool, int, float})
_NUMPY = (np.ndarray, np.generic, int, float, complex, list, tuple)


def namespace(*values: Array) -> Any:
    """`jax.numpy` if any of the values is JAX's, and else `numpy`: for any other function."""
    for value in values:
        if not isinstance(value, _NUMPY):
            return value.__array_namespace__()
    return np


def where(condition: Array, chosen: Array, otherwise: Array) -> Array:
    if type(condition) is bool and type(chosen) in _SCALARS and type(otherwise) in _SCALARS:
        return chosen if condition else otherwise
    return namespace(condition, chosen, otherwise).where(condition, chosen, otherwise)


def minimum(first: Array, second: Array) -> Array:
    if type(first) in _SCALARS and type(second) in _SCALARS:
        return min(first, second)
    return namespace(first, second).minimum(first, second)


def maximum(first: Array, second: Array) -> Array:
    if type(first) in _SCALARS and type(second) in _SCALARS:
        return max(first, second)
    return namespace(first, second).maximum(first, second)


def astype(value: Array, dtype: Any) -> Array:
    """`value` as an array of this type. `int` and `float` have 64 bits in NumPy and 32 in JAX."""
    return namespace(value).asarray(value, dtype)


def take(table: Array, index: Array) -> Array:
    """`table[index]` as a new array. A NumPy table cannot itself be indexed by a JAX array."""
    if type(index) is int:
        return table[index].copy() if table.ndim > 1 else table[index]
    if type(index) is np.ndarray and index.dtype is _INDEX:
        return table.take(index, 0)
    if isinstance(index, _NUMPY):
        return table.take(np.asarray(index, np.intp), 0)
    return index.__array_namespace__().asarray(table)[index]


def one_hot(index: Array, size: int) -> Array:
    """(..., size) in float32; zeros where the index is −1."""
    if isinstance(index, _NUMPY):
        return np.equal.outer(index, np.arange(size)).astype(np.float32)
    return (index[..., None] == np.arange(size)).astype(np.float32)


def pick(rows: Array, index: Array) -> Array:
    """Entry `index` (...) of each of `rows` (..., size)."""
    xp = namespace(rows, index)
    if type(index) is int:
        return rows[..., index]
    return xp.take_along_axis(rows, xp.asarray(index)[..., None], axis=-1)[..., 0]


def put(rows: Array, index: Array, value: Array) -> Array:
    """`rows` (..., size) with entry `index` (...) of each set to `value` (...); none where −1."""
    xp = namespace(rows, index, value)
    chosen = xp.asarray(index)[..., None] == np.arange(rows.shape[-1])
    return xp.where(chosen, xp.asarray(value, rows.dtype)[..., None], rows)


def assign(array: Array, index: Any, value: Array) -> Array:
    """`array` after `array[index] = value`. NumPy's changes in place, so give a new one."""
    if not isinstance(array, np.ndarray):
        return array.at[index].set(array.__array_namespace__().asarray(value, array.dtype))
    array[index] = value
    return array


def stack(parts: Sequence[Array], axis: int = -1) -> Array:
    """The parts, broadcast against each other, along a new axis: by default the last."""
    xp = namespace(*parts)
    return xp.stack(xp.broadcast_arrays(*parts), axis)


def concatenate(parts: Sequence[Array], axis: int = -1) -> Array:
    """The parts side by side: by default along the last axis."""
    return namespace(*parts).concatenate(parts, axis)
