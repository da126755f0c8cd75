"""The samplers of a NumPy generator on a JAX key, so that rules draw by the same code in both."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype

from metarl_envs.arrays import Array

Size = int | tuple[int, ...] | None


def _shape(size: Size, *parameters: Array) -> tuple[int, ...]:
    if size is None:
        return np.broadcast_shapes(*map(np.shape, parameters))
    return tuple(np.atleast_1d(size).tolist())


class KeyGenerator:
    """Each method draws as its namesake on `numpy.random.Generator` does, from a key of its own."""

    def __init__(self, key: Array) -> None:
        self._key, self._calls = key, 0

    def next_key(self) -> Array:
        """Hashing is most of a step's cost, so the first draw takes the key as it is.

        That draw counts its numbers up from 0, and the later keys count down from 2³².
        """
        self._calls += 1
        if self._calls == 1:
            return self._key
        return jax.random.fold_in(self._key, np.uint32(2**32 - self._calls))

    def random(self, size: Size = None, dtype: Any = float) -> Array:
        return jax.random.uniform(self.next_key(), _shape(size), canonicalize_dtype(dtype))

    def uniform(self, low: Array = 0.0, high: Array = 1.0, size: Size = None) -> Array:
        low, high = jnp.asarray(low), jnp.asarray(high)
        return low + (high - low) * self.random(_shape(size, low, high))

    def standard_normal(self, size: Size = None, dtype: Any = float) -> Array:
        return jax.random.normal(self.next_key(), _shape(size), canonicalize_dtype(dtype))

    def normal(self, loc: Array = 0.0, scale: Array = 1.0, size: Size = None) -> Array:
        loc, scale = jnp.asarray(loc), jnp.asarray(scale)
        return loc + scale * self.standard_normal(_shape(size, loc, scale))

    def integers(
        self, low: Array, high: Array = None, size: Size = None, dtype: Any = int
    ) -> Array:
        """As a remainder of random bits. `jax.random.randint` is slower, and uneven past 2¹⁶."""
        low, high = (0, low) if high is None else (low, high)
        low, high = (x if type(x) is int else jnp.asarray(x, int) for x in (low, high))
        span = high - low
        even = type(span) is int and (span <= 2**16 or 2**32 % span == 0)
        shape, span = _shape(size, span), jnp.asarray(span, canonicalize_dtype(np.uint64))
        numbers = jax.random.bits(self.next_key(), shape) % span
        if not even:  # append 32 more bits, one at a time so that nothing overflows
            more = jax.random.bits(self.next_key(), shape)
            for place in range(32):
                numbers = (2 * numbers + (more >> place) % 2) % span
        return (low + numbers.astype(int)).astype(canonicalize_dtype(dtype))

    def choice(self, a: Array, size: Size = None, replace: bool = True, p: Array = None) -> Array:
        options = a if isinstance(a, int) else jnp.asarray(a)
        chances = None if p is None else jnp.asarray(p)
        return jax.random.choice(self.next_key(), options, _shape(size), replace, chances)

    def permutation(self, x: Array, axis: int = 0) -> Array:
        values = x if isinstance(x, int) else jnp.asarray(x)
        return jax.random.permutation(self.next_key(), values, axis)

    def permuted(self, x: Array, *, axis: int) -> Array:
        return jax.random.permutation(self.next_key(), jnp.asarray(x), axis, independent=True)
