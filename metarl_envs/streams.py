"""Named random streams, so that tasks, noise and agents never share numbers."""

import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from metarl_envs.checks import whole


def generator(seed: int, *keys: str | int) -> np.random.Generator:
    """The stream named by `keys`. Streams whose last keys differ are distinct for any seeds."""
    words = tuple(zlib.crc32(key.encode()) if isinstance(key, str) else key for key in keys)
    sequence = np.random.SeedSequence(whole("seed", seed, 0), spawn_key=words)
    return np.random.Generator(np.random.PCG64(sequence))


def frozen_samplers(rng: np.random.Generator) -> np.random.RandomState:
    """Samplers on `rng`'s bits that NumPy promises never to change; `Generator`'s own may."""
    return np.random.RandomState(rng.bit_generator)


@contextmanager
def reseeded(rng: Any, seed: int) -> Iterator[None]:
    """Seed someone else's generator, NumPy's or Python's, and give it its state back afterwards."""
    with ExitStack() as stack:
        if isinstance(rng, np.random.Generator):
            bits = rng.bit_generator
            stack.callback(setattr, bits, "state", bits.state)
            bits.state = type(bits)(seed).state
        elif isinstance(rng, np.random.RandomState):
            stack.callback(rng.set_state, rng.get_state(legacy=False))
            rng.seed(seed)
        else:
            stack.callback(rng.setstate, rng.getstate())
            rng.seed(seed)
        yield
