"""An endless, seedable supply of an env's training tasks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from metarl_envs.checks import takes_keyword
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Tasks

_LARGEST_BLOCK = 256
_BLOCK_ENTRIES = 2**17


class TaskStream:
    """Draws ahead in blocks, since one call of `sample_tasks` costs as much as many small tasks.

    Blocks double from one task, so that reseeding at every reset wastes nothing.
    """

    def __init__(self, sample_tasks: Callable[..., Sequence[Any]]) -> None:
        self._sample_tasks = sample_tasks
        self.seedable = takes_keyword(sample_tasks, "seed")
        # Made at the first draw: copies of an unseeded env must not share their tasks.
        self._rng: np.random.Generator | None = None
        self._tasks: Sequence[Any] = ()
        self._used = self._drawn = 0

    def seed(self, seed: int | Sequence[int | None] | None) -> None:
        """Start again from the seed, or the lanes' seeds, given to `reset`. None continues."""
        given = seed if isinstance(seed, Sequence | np.ndarray) else [seed]
        seeds = [number for number in given if number is not None]
        if seeds:
            self._rng = generator(seeds[0], *seeds[1:], "resample")
            self._tasks, self._used, self._drawn = (), 0, 0

    def one(self) -> Any:
        start = self._reserve(1)
        return self._tasks[start]

    def take(self, count: int) -> Sequence[Any]:
        start = self._reserve(count)
        return self._tasks[start : start + count]

    def _reserve(self, count: int) -> int:
        if self._used + count > self._drawn:
            size = max(count, self._block_size())
            self._tasks, self._used, self._drawn = self._draw(size), 0, size
        self._used += count
        return self._used - count

    def _block_size(self) -> int:
        if not isinstance(self._tasks, Tasks):
            return 1  # the first draw, or tasks whose size is unknown
        entries = sum(array[0].size for array in self._tasks.arrays.values())
        return min(2 * self._drawn, _LARGEST_BLOCK, _BLOCK_ENTRIES // entries)

    def _draw(self, count: int) -> Sequence[Any]:
        if not self.seedable:
            return self._sample_tasks(count)
        if self._rng is None:
            self._rng = np.random.default_rng()
        # Others' envs may hand the seed to a RandomState, which takes 32 bits.
        return self._sample_tasks(count, seed=int(self._rng.integers(2**32)))
