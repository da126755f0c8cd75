"""A mean with its 95% interval."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Estimate(NamedTuple):
    """A figure and its 95% interval, (low, high)."""

    mean: float
    ci95: tuple[float, float]

    @property
    def half_width(self) -> float:
        return (self.ci95[1] - self.ci95[0]) / 2


def around(mean: float, half_width: float) -> Estimate:
    """A symmetric interval."""
    return Estimate(float(mean), (float(mean - half_width), float(mean + half_width)))


def half_widths(samples: NDArray[np.float64]) -> Any:
    """Of Student's 95% interval for the mean along the first axis; NaN for a single sample."""
    from scipy.special import stdtrit  # slow to import, and most programs have no use for it

    count = len(samples)
    if count < 2:
        return np.full(samples.shape[1:], math.nan)
    return stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / math.sqrt(count)


def mean_of(samples: NDArray[np.float64]) -> Estimate:
    """The mean of independent samples."""
    return around(samples.mean(), half_widths(samples))
