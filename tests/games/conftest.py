import gzip
from dataclasses import dataclass

import numpy as np
import pytest

from metarl_envs.games.channel import Channel
from metarl_envs.games.protocol import one_hot


@dataclass(frozen=True)
class Relay:
    """A game from outside the package, with nothing optional but its channel and `outcomes`.

    The first agent sees a number, the second passes on what it hears, and the third names it.
    """

    size: int = 3
    noise: float = 0.0
    cost: float = 0.0
    column: int = 0

    agents = ("first", "second", "third")
    max_steps = 3

    @property
    def observation_sizes(self):
        return self.size, self.size, self.size

    action_counts = observation_sizes

    @property
    def channel(self):
        hears = {"second": {"first": self.column}, "third": {"second": 0}}
        sizes = {"first": self.size, "second": self.size}
        return Channel(sizes, hears, noise=self.noise, cost=self.cost)

    def draw(self, rng, shape):
        return (rng.integers(self.size, size=shape),)

    def outcomes(self):
        return (np.arange(self.size),)

    def start(self, number):
        return 0, number, -1, -1

    def step(self, state, actions):
        step, number, _, _ = state
        over = np.array([False, False, True])[step]  # fails on a step past the end
        return (step + 1, number, actions[0], actions[1]), over * (actions[2] == number), over

    def observe(self, state, agent):
        return one_hot(state[1 + agent], self.size)


@pytest.fixture
def relay():
    return Relay


@pytest.fixture
def mnist(tmp_path):
    """A folder of small files in MNIST's format: the training ones plain, the test ones zipped."""
    rng = np.random.default_rng(0)
    for prefix, count, end in (("train", 30, ""), ("t10k", 10, ".gz")):
        images = rng.integers(256, size=(count, 4, 3), dtype=np.uint8)
        labels = (np.arange(count) % 10).astype(np.uint8)
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            data = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            data += array.tobytes()
            path = tmp_path / f"{prefix}-{name}-ubyte{end}"
            path.write_bytes(gzip.compress(data) if end else data)
    return tmp_path
