"""Scoring an episode by a key of `info` in place of its return."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from metarl_agents.benchmark.failures import EnvError
from metarl_envs.checks import one_of

RETURN = "return"

REDUCTIONS: dict[str, Callable[[float, float, int], float]] = {
    "max": lambda so_far, value, count: max(so_far, value),
    "min": lambda so_far, value, count: min(so_far, value),
    "last": lambda so_far, value, count: value,
    "sum": lambda so_far, value, count: so_far + value,
    "mean": lambda so_far, value, count: so_far + (value - so_far) / count,
}
"""How a step's value joins those of the steps before it."""


def check_metric(metric: object, reduce: object) -> None:
    if not isinstance(metric, str) or not metric:
        raise TypeError(f'metric must be "{RETURN}" or a key of info, got {metric!r}')
    one_of("reduce", reduce, REDUCTIONS)


class Meter:
    """One episode's value of a key. Steps whose `info` lacks the key are passed over."""

    def __init__(self, key: str, reduce: str) -> None:
        self._key, self._join = key, REDUCTIONS[reduce]
        self._value, self._count = 0.0, 0

    def read(self, infos: Iterable[Any], done: bool) -> float:
        """The value on the episode's last step, and 0 before. Several agents' are averaged."""
        mappings = [info for info in infos if isinstance(info, Mapping)]
        if given := [info[self._key] for info in mappings if info.get(self._key) is not None]:
            value = sum(map(self._number, given)) / len(given)
            self._count += 1
            self._value = value if self._count == 1 else self._join(self._value, value, self._count)
        if done and not self._count:
            keys = sorted({str(key) for info in mappings for key in info})
            raise EnvError(
                f"the metric {self._key!r} was in no info of the episode; the last has {keys}"
            )
        return self._value if done else 0.0

    def _number(self, value: Any) -> float:
        array = np.asarray(value)
        if array.size != 1 or array.dtype.kind not in "biuf" or not math.isfinite(array.item()):
            raise EnvError(f"info[{self._key!r}] must be one finite number, got {value!r:.60}")
        return float(array.item())
