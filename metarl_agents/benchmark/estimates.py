"""A result's means and intervals, from the returns and the reference returns of its tasks."""

from fractions import Fraction
from typing import Any

import numpy as np

from metarl_agents.results.statistics import Floats, ratio_of
from metarl_envs.intervals import around, half_widths, mean_of

_ROUNDING = 1e-9
"""A gap below this share of the returns' size is rounding error, as with constant rewards."""
_FIELDS = (("mean", "ci95"), ("score", "score_ci95"), ("regret", "regret_ci95"))


def task_estimates(
    returns: Floats,
    curves: Floats,
    optimal: Floats | None,
    random: Floats,
    *,
    sampled_random: bool = False,
    lower_is_better: bool = False,
) -> dict[str, Any]:
    """`returns` (tasks, episodes) are scored; `optimal` and `random` (tasks,) are their totals.

    The score is paired by task, so its interval includes the error of a sampled `random`.
    """
    totals, sign = returns.sum(axis=1), -1 if lower_is_better else 1
    estimates: list[Any] = [mean_of(totals), (None, None), (None, None)]
    if optimal is not None:
        least = _ROUNDING * float(np.abs(optimal).mean())
        estimates[1] = ratio_of(sign * (totals - random), sign * (optimal - random), least)
        estimates[2] = mean_of(sign * (optimal - totals))
    pairs = zip(_FIELDS, estimates, strict=True)
    return {
        **{name: value for names, pair in pairs for name, value in zip(names, pair, strict=True)},
        "optimal": None if optimal is None else float(optimal.mean()),
        "random": float(random.mean()),
        "random_ci95": mean_of(random).ci95 if sampled_random else None,
        "lower_is_better": lower_is_better,
        "exact": None,
        "curve": curves.mean(axis=0),
        "curve_half_widths": half_widths(curves),
        "totals": totals,
        "returns": returns,
    }


def team_estimates(
    value: Fraction | Floats,
    optimal: float | None,
    random: float | Floats,
    *,
    lower_is_better: bool = False,
) -> dict[str, Any]:
    """`value` is the team's and `random` that of uniform play: exact, or in each sampled game."""
    returns, floor = np.array(value, np.float64).reshape(-1, 1), float(np.mean(random))
    best = None if optimal is None else np.full(len(returns), optimal)
    estimates = task_estimates(
        returns, returns[:, :0], best, np.full(len(returns), floor), lower_is_better=lower_is_better
    )
    estimates.update(optimal=optimal, random=floor)
    if isinstance(value, Fraction):
        points = {
            ends: (estimates[name],) * 2 for name, ends in _FIELDS if estimates[name] is not None
        }
        estimates.update(points, exact=value)
    if isinstance(random, np.ndarray):
        uniform = mean_of(random.ravel())
        estimates["random_ci95"] = uniform.ci95
        if optimal is not None and optimal != floor:
            score, (low, high) = estimates["score"], estimates["score_ci95"]
            slope = (score - 1) / (optimal - floor)  # of the score in `random`
            half_width = np.hypot((high - low) / 2, slope * uniform.half_width)
            estimates["score_ci95"] = around(score, half_width).ci95
    return estimates
