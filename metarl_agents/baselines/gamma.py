"""Gamma variates by table look-up, which is where posterior sampling spends its time.

Beta and Dirichlet variates are ratios of Gamma(prior + count) variates. For each count the table
holds the means of `LEVELS` equally likely slices of that distribution. A uniformly chosen entry
therefore has the exact mean, and a distribution function within 1 / LEVELS of the exact one
above `_SMALLEST`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
"""Of float32, which NumPy's annotations lose track of in arithmetic."""
MAX_SETTING = 1e9
"""For a bonus's scale and a prior's mean: the agents compute in float32, and square them."""

LEVELS = 1024
_MOST_ROWS = 1024
_SMALLEST = 1e-30
"""Variates of a small shape underflow; this keeps their sums, which are divided by, above 0."""


def gamma_sampler(
    prior: float | Floats, counts: NDArray[Any], rng: np.random.Generator
) -> Callable[[], Floats]:
    """A function that draws Gamma(prior + counts) afresh on each call; counts are whole numbers."""
    most = int(counts.max())
    if not isinstance(prior, float) or most >= _MOST_ROWS:
        shapes = (prior + counts).astype(np.float32)
        return lambda: rng.standard_gamma(shapes, dtype=np.float32) + np.float32(_SMALLEST)
    table = _table(prior, max(16, 1 << most.bit_length()))
    rows = counts.astype(np.int32) * np.int32(LEVELS)

    def draw() -> Floats:
        bits = rng.bit_generator.random_raw((rows.size + 3) // 4).view(np.uint16)[: rows.size]
        bits &= LEVELS - 1
        return table.take(rows + bits.reshape(rows.shape), mode="clip")

    return draw


@lru_cache(maxsize=32)
def _table(prior: float, rows: int) -> Floats:
    from scipy.special import gammainc, gammaincinv  # slow to import, and most baselines need none

    shapes = prior + np.arange(rows)[:, None]
    edges = gammaincinv(shapes, np.linspace(0, 1, LEVELS + 1))
    # E[G; G <= x] = shape * P(shape + 1, x), with P the regularised incomplete gamma function.
    means = LEVELS * shapes * np.diff(gammainc(shapes + 1, edges))
    table: Floats = np.maximum(means, _SMALLEST).astype(np.float32).ravel()
    return table
