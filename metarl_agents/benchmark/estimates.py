"""A result's means and intervals, from the returns and the yardsticks of its tasks."""

from fractions import Fraction
from typing import Any

import numpy as np

from metarl_agents.results import statistics
from metarl_agents.results.statistics import Floats

_ROUNDING = 1e-9
"""A span below this share of the returns' size is rounding error, as with constant rewards."""
_FIELDS = (("mean", "ci95"), ("score", "score_ci95"), ("regret", "regret_ci95"))


def task_estimates(
    returns: Floats, curves: Floats, optimal: Floats | None, random: Floats
) -> dict[str, Any]:
    """`returns` (tasks, episodes) are scored; `optimal` and `random` (tasks,) are their totals."""
    totals = returns.sum(axis=1)
    estimates: list[Any] = [statistics.mean_of(totals), (None, None), (None, None)]
    if optimal is not None:
        least = _ROUNDING * float(np.abs(optimal).mean())
        estimates[1] = statistics.ratio_of(totals - random, optimal - random, least)
        estimates[2] = statistics.mean_of(optimal - totals)
    pairs = zip(_FIELDS, estimates, strict=True)
    return {
        **{name: value for names, pair in pairs for name, value in zip(names, pair, strict=True)},
        "optimal": None if optimal is None else float(optimal.mean()),
        "random": float(random.mean()),
        "exact": None,
        "curve": curves.mean(axis=0),
        "curve_half_widths": statistics.half_widths(curves),
        "totals": totals,
        "returns": returns,
    }


def team_estimates(
    value: Fraction | Floats, optimal: float | None, random: float
) -> dict[str, Any]:
    """From a team's exact value, whose intervals are points, or its reward in each game."""
    returns = np.array(value, np.float64).reshape(-1, 1)
    best = None if optimal is None else np.full(len(returns), optimal)
    found = task_estimates(returns, returns[:, :0], best, np.full(len(returns), random))
    found.update(optimal=optimal, random=random)
    if isinstance(value, Fraction):
        points = {ends: (found[name],) * 2 for name, ends in _FIELDS if found[name] is not None}
        found.update(points, exact=value)
    return found
