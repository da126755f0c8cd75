"""Noise drawn ahead in blocks, because each call into a NumPy generator costs a microsecond."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Draw = Callable[[np.random.Generator, tuple[int, ...]], tuple[NDArray[Any], ...]]

_FIRST_BLOCK = 16  # steps; small, since some libraries seed every episode
_LONGEST_BLOCK = 1024
_LARGEST_BLOCK = 2**14  # steps × lanes


class Noise:
    """Each step's noise: scalars, or with `lanes` arrays. One lane gets the scalars' numbers."""

    def __init__(self, draw: Draw, rng: np.random.Generator, lanes: int | None = None) -> None:
        self.rng = rng
        self._ready: list[Any] = []
        self._draw, self._lanes = draw, lanes
        self._longest = min(_LONGEST_BLOCK, max(1, _LARGEST_BLOCK // (lanes or 1)))
        self._steps = min(_FIRST_BLOCK, self._longest)

    def take(self) -> Any:
        if not self._ready:
            self._refill()
        return self._ready.pop()

    def _refill(self) -> None:
        if self._lanes is None:
            parts: Any = [part.tolist() for part in self._draw(self.rng, (self._steps,))]
        else:
            parts = self._draw(self.rng, (self._steps, self._lanes))
        self._ready = list(zip(*parts, strict=True))
        self._steps = min(2 * self._steps, self._longest)
