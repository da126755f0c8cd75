"""Scoring an episode by a key of `info` in place of its return."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

import numpy as np

from metarl_agents.benchmark.failures import EnvError
from metarl_envs.checks import one_of

RETURN = "return"
REDUCTIONS: dict[str, Callable[[Sequence[float]], float]] = {
    "max": max,
    "min": min,
    "last": itemgetter(-1),
    "sum": sum,
    "mean": fmean,
}


def check_metric(metric: object, reduce: object) -> None:
    if not isinstance(metric, str) or not metric:
        raise TypeError(f'metric must be "{RETURN}" or a key of info, got {metric!r}')
    one_of("reduce", reduce, REDUCTIONS)


def value_of(key: str, info: Any) -> list[float]:
    """The step's value, in a list that is empty if its `info` lacks the key."""
    if not isinstance(info, Mapping) or info.get(key) is None:
        return []
    array = np.asarray(info[key])
    if array.size != 1 or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise EnvError(f"info[{key!r}] must be one finite number, got {info[key]!r:.60}")
    return [float(array.item())]
