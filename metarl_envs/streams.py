"""Named random streams, so that tasks, noise and agents never share numbers."""

import zlib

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
