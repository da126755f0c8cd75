"""Means with 95% intervals, from plain arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.intervals import Estimate, around, half_widths, mean_of
from metarl_envs.streams import generator

__all__ = [
    "Estimate",
    "Floats",
    "around",
    "bootstrap",
    "half_widths",
    "interquartile_mean",
    "mean_of",
    "ratio_of",
]

Floats = NDArray[np.float64]

RESAMPLES = 2000


def ratio_of(numerators: Floats, denominators: Floats, least: float = 0.0) -> Estimate:
    """mean(x) / mean(y) for paired samples; its error is that of (x − ratio · y) / mean(y).

    It is NaN unless mean(y) is above `least`.
    """
    scale = denominators.mean()
    if not scale > least:
        return around(math.nan, math.nan)
    ratio = numerators.mean() / scale
    return around(ratio, half_widths(numerators - ratio * denominators) / scale)


def interquartile_mean(values: Floats) -> Any:
    """The mean of the middle half, along the last axis."""
    from scipy.stats import trim_mean

    return trim_mean(values, 0.25, axis=-1)


def bootstrap(statistic: Callable[..., Any], *tables: Floats) -> Estimate:
    """A percentile interval for a statistic of the runs' means in each (runs, tasks) table.

    Each resample draws the runs of every table, and one set of tasks for all the tables, so
    the interval covers both the luck of training and the choice of tasks, and stays paired.
    `statistic` maps one (..., runs) array a table to (...).
    """
    rng, tasks = generator(0, "bootstrap"), tables[0].shape[1]
    resampled = [np.empty((RESAMPLES, len(table))) for table in tables]
    for row in range(RESAMPLES):
        weights = np.bincount(rng.integers(tasks, size=tasks), minlength=tasks) / tasks
        for means, table in zip(resampled, tables, strict=True):
            means[row] = (table @ weights)[rng.integers(len(table), size=len(table))]
    low, high = np.quantile(statistic(*resampled), (0.025, 0.975))
    value = statistic(*(table.mean(axis=1) for table in tables))
    return Estimate(float(value), (float(low), float(high)))
