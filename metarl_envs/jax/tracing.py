"""Rules traced once when their env is made: to fix the types of a state, and to find faults."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp

from metarl_envs.arrays import Array

_NOT_RULES = ("jax.", "jaxlib.", "numpy.", "metarl_envs.jax.", "metarl_envs.arrays.", "contextlib.")


@contextmanager
def locating_faults(name: str) -> Iterator[None]:
    """Name the line of the rules that JAX could not trace."""
    try:
        yield
    except Exception as error:
        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if not f"{frame.f_globals.get('__name__')}.".startswith(_NOT_RULES)
        ]
        if not frames:
            raise
        place = traceback.StackSummary.extract(iter(frames))[-1]
        cause = str(error).partition("\n")[0]
        raise TypeError(
            f"{name} has no JAX form: {place.filename}, line {place.lineno}, in {place.name}: "
            f"`{place.line}` raised {type(error).__name__}: {cause}\n"
            "Write it in the operations of metarl_envs.arrays, which docs/jax.md lists."
        ) from error


def as_types(state: Any, types: Any) -> Any:
    """Each part of a state as an array of the shape and dtype of its part of `types`."""
    return jax.tree.map(
        lambda part, like: jnp.broadcast_to(jnp.asarray(part, like.dtype), like.shape), state, types
    )


def state_types(start: Callable[[Array], Any], step: Callable[[Array, Any], Any]) -> Any:
    """Shapes and dtypes that hold every state, as `scan` needs. Both functions take a key.

    Rules may start a part at a plain 0 and later make it a float or an array, so the first
    state's are widened until a step widens them no further.
    """

    def widened(key: Array, state: Any) -> Any:
        return jax.tree.map(lambda *parts: jnp.where(True, *parts), state, step(key, state))

    key = jax.random.key(0)
    before, types = None, jax.eval_shape(start, key)
    while types != before:
        before, types = types, jax.eval_shape(widened, key, types)
    return types


def checked_action(action: Array, shape: tuple[int, ...], whole: bool, name: str) -> Array:
    """Values are not known while tracing, but the size and type are."""
    given = jnp.asarray(action)
    if given.shape not in (shape, (1, *shape)) or (whole and given.dtype.kind not in "biu"):
        raise ValueError(
            f"{name} must be {'integers' if whole else 'numbers'} of shape {shape}, got "
            f"{given.dtype} of shape {given.shape}; for a batch, use jax.vmap"
        )
    return given.reshape(shape).astype(int if whole else float)
