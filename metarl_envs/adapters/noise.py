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
    """Each step's noise: scalars, or with `lanes` arrays. One lane gets the scalars' numbers.

    Without `draw` it only holds the generator.
    """

    def __init__(
        self, draw: Draw | None, rng: np.random.Generator, lanes: int | None = None
    ) -> None:
        self.rng = rng
        self._ready: list[Any] = []
        self._drawn = 0
        self._draw, self._lanes = draw, lanes
        self._longest = min(_LONGEST_BLOCK, max(1, _LARGEST_BLOCK // (lanes or 1)))
        self._steps = min(_FIRST_BLOCK, self._longest)

    def take(self) -> Any:
        if not self._ready:
            self._refill()
        return self._ready.pop()

    @property
    def taken(self) -> int:
        return self._drawn - len(self._ready)

    def skip(self, steps: int) -> None:
        """As that many calls of `take` would, but without unpacking the blocks passed over."""
        goal = self.taken + steps
        while self._drawn + self._steps <= goal:
            self._block()
        if self._drawn < goal:
            self._refill()
        del self._ready[self._drawn - goal :]

    def _block(self) -> tuple[NDArray[Any], ...]:
        assert self._draw is not None
        steps = self._steps
        self._drawn, self._steps = self._drawn + steps, min(2 * steps, self._longest)
        return self._draw(self.rng, (steps,) if self._lanes is None else (steps, self._lanes))

    def _refill(self) -> None:
        parts: Any = self._block()
        if self._lanes is None:
            parts = [part.tolist() for part in parts]
        self._ready = list(zip(*parts, strict=True))
