"""Means over tasks and training runs, with 95% intervals, from plain arrays.

In a table (runs, tasks), an entry is the true mean plus the effects of its run, of its task and of
the pair. The variance of the table's mean is then that of the mean of its rows' means, which has
the runs' and the pairs' shares, plus the tasks' share.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_envs.intervals import Estimate, around, half_widths

Floats = NDArray[np.float64]


class _Variance(NamedTuple):
    """One independent part of an estimate's variance."""

    value: Any
    degrees: int


def _student(degrees: Any) -> Any:
    from scipy.special import stdtrit  # slow to import

    return stdtrit(degrees, 0.975)


def _half_width(*parts: _Variance) -> Any:
    """Of Welch's interval, or of Student's for any one part where that is wider.

    Welch's alone covers as little as 88% with two runs: whenever they happen to agree, it takes
    its degrees of freedom from the many tasks.
    """
    parts = tuple(part for part in parts if part.degrees)
    total = sum(part.value for part in parts)
    spread = sum(part.value**2 / part.degrees for part in parts)
    degrees = np.divide(total**2, spread, out=np.ones_like(total), where=spread > 0)
    widths = (_student(d) * np.sqrt(value) for value, d in (*parts, (total, degrees)))
    return np.max(list(widths), axis=0)


def _of_runs(values: Floats, trimmed: int = 0) -> _Variance:
    """Of the mean along the first axis, without `trimmed` runs at each end (Yuen's estimate)."""
    kept, ordered = len(values) - 2 * trimmed, np.sort(values, axis=0)
    winsorised = np.clip(values, ordered[trimmed], ordered[-1 - trimmed])
    return _Variance(len(values) * winsorised.var(axis=0) / max(kept * (kept - 1), 1), kept - 1)


def _of_pairs(table: Floats) -> Any:
    """The variance that the pairs add to the mean of the runs on one task."""
    return _of_runs(table - table.mean(axis=1, keepdims=True)).value.sum() / (table.shape[1] - 1)


def _of_tasks(by_task: Floats, *tables: Floats) -> _Variance:
    """The variance of the mean of `by_task`, less the pairs' share that `_of_runs` has counted."""
    if (tasks := len(by_task)) < 2:
        return _Variance(np.float64(math.nan), 1)
    pairs = sum(map(_of_pairs, tables))
    return _Variance(np.maximum(by_task.var(ddof=1) - pairs, 0) / tasks, tasks - 1)


def mean_of_runs(table: Floats, trim: float = 0.0) -> Estimate:
    """The mean of a table's runs, without the share `trim` of them at each end."""
    means, trimmed = np.sort(table.mean(axis=1)), int(trim * len(table))
    half_width = _half_width(_of_runs(means, trimmed), _of_tasks(table.mean(axis=0), table))
    return around(means[trimmed : len(means) - trimmed].mean(), half_width)


def difference(left: Floats, right: Floats) -> Estimate:
    """Of the means of two tables, with runs of their own, paired by task."""
    by_task = left.mean(axis=0) - right.mean(axis=0)
    runs = (_of_runs(table.mean(axis=1)) for table in (left, right))
    return around(by_task.mean(), _half_width(*runs, _of_tasks(by_task, left, right)))


def pooled_half_widths(
    values: Floats, widths: Floats, tasks: int, like: Floats | None = None
) -> Any:
    """For the mean of runs (runs, ...) of which only each one's half-width over tasks is known.

    Those count the pairs' share again. It is taken to be as in the table `like`, as far as the runs
    differ enough for that. Without a table it stays in, and the interval errs on the wide side.
    """
    degrees, runs = max(tasks - 1, 1), _of_runs(values)
    over_tasks = np.mean(widths**2, axis=0) / _student(degrees) ** 2
    if like is not None and tasks > 1 and (spread := like.var(axis=1, ddof=1).mean()) > 0:
        share = min(_of_pairs(like) / spread, 1 / len(like))
        over_tasks -= len(like) * np.minimum(share * over_tasks, runs.value)
    return _half_width(runs, _Variance(np.maximum(over_tasks, 0), degrees))


def ratio_of(numerators: Floats, denominators: Floats, least: float = 0.0) -> Estimate:
    """mean(x) / mean(y) for paired samples; its error is that of (x − ratio · y) / mean(y).

    It is NaN unless mean(y) is above `least`.
    """
    scale = denominators.mean()
    if not scale > least:
        return around(math.nan, math.nan)
    ratio = numerators.mean() / scale
    return around(ratio, half_widths(numerators - ratio * denominators) / scale)
