"""Results gathered into tables: one for each set of tasks, with a row for each method."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from metarl_agents.report.labels import Method, methods
from metarl_agents.report.published import PUBLISHED, Figure
from metarl_agents.results.records import Record, as_list, compare, over_seeds, telling_settings
from metarl_agents.results.statistics import Estimate, Floats, half_widths
from metarl_envs.checks import one_of

_CEILINGS = ("oracle", "optimal")
"""Baselines that stand for the optimum, and are no agent's rival."""


@dataclass(frozen=True)
class Row:
    """One agent, or several runs of one method that differ by seed alone."""

    name: str
    """Unique in its table: the agent's name, and the settings that tell it from its namesakes."""
    first: Record
    """Stands for what its runs share: the agent's name, the settings and what it was trained on."""
    left_out: str
    """Further differences from its namesakes."""
    runs: int
    env_steps: int | None
    """Of training; the mean of several runs."""
    mean: Estimate
    score: Estimate | None
    """None without an optimum; NaN where uniform play is optimal."""
    regret: Estimate | None
    interquartile_mean: Estimate | None
    """Only for several runs."""
    difference: Estimate | None
    """This agent minus the table's reference, paired."""
    exact: Fraction | None
    curve: Floats
    curve_half_widths: Floats
    published: Figure | None


@dataclass(frozen=True)
class Table:
    first: Record
    """Stands for what all its results share: the suite, the tasks and the yardsticks."""
    rows: list[Row]
    """Best first."""
    reference: str | None
    others: list[Figure]
    """Published figures for methods that have no row, best first."""

    @property
    def figures(self) -> list[Figure]:
        """All the published figures that it shows."""
        return [*(row.published for row in self.rows if row.published), *self.others]

    def value(self, figure: Figure) -> float:
        """A published figure as a mean."""
        return _value(figure, self.first)


def distinct(records: Iterable[Record]) -> list[Record]:
    """A result that comes twice, such as a baseline's in two files, is not another run."""
    return list({(each.measurement, each.totals.tobytes()): each for each in records}.values())


def tables(results: Record | Iterable[Record], against: str | None = None) -> list[Table]:
    """`against` is the row, or the best row of the agent, that the others are compared with.

    By default that is the best row.
    """
    grouped: dict[object, list[Record]] = {}
    for record in distinct(as_list(results)):
        grouped.setdefault(record.task_set, []).append(record)
    found = [_methods(records) for records in grouped.values()]
    if against is not None:
        names = (name for group in found for each in group for name in (each.name, each.label))
        one_of("agent to compare against", against, dict.fromkeys(names))
    return [_table(group, against) for group in found]


def _methods(records: list[Record]) -> list[Method[Record]]:
    """Best first. Two results of the same seeds that disagree differ by something unrecorded."""
    seen: Counter[object] = Counter()
    settings = dict(zip(records, telling_settings(records), strict=True))

    def identify(record: Record) -> tuple[str, Mapping[str, Any]]:
        if not record.settings and record.training_seed is None:  # its seeds were not recorded
            return record.agent, {}
        seen[record.measurement] += 1
        return record.agent, {**settings[record], "result": seen[record.measurement]}

    return sorted(methods(records, identify), key=lambda m: -np.mean([r.mean for r in m.runs]))


def _table(found: list[Method[Record]], against: str | None) -> Table:
    first = max((each.runs[0] for each in found), key=lambda run: run.suite_size is not None)
    rivals = [each for each in found if each.name not in _CEILINGS]
    named = [each for each in found if against in (each.label, each.name)]
    reference = named[0] if named and len(found) > 1 else rivals[0] if len(rivals) > 1 else None
    figures = [
        each for each in PUBLISHED.get(first.suite, ()) if math.isfinite(_value(each, first))
    ]
    best = {each.name: each for each in reversed(found)}  # a paper gives its best settings too
    rows = [
        _row(
            each,
            None if reference is None or reference is each else compare(each.runs, reference.runs),
            next((figure for figure in figures if best.get(figure.agent or "") is each), None),
        )
        for each in found
    ]
    others = [figure for figure in figures if figure.agent not in best]
    others.sort(key=lambda figure: -_value(figure, first))
    return Table(first, rows, reference.label if reference else None, others)


def _value(figure: Figure, first: Record) -> float:
    if figure.mean is not None:
        return figure.mean
    return (
        math.nan if first.optimal is None or figure.score is None else first.optimal * figure.score
    )


def _row(method: Method[Record], difference: Estimate | None, published: Figure | None) -> Row:
    runs = method.runs
    run, several = runs[0], len(runs) > 1
    curves, spread = np.array([each.curve for each in runs]), run.curve_half_widths
    if several:
        mean, interquartile_mean = over_seeds(runs)
        score, regret = _rescaled(mean, run)
        over_tasks = np.mean([each.curve_half_widths for each in runs], axis=0)
        spread = np.hypot(over_tasks, half_widths(curves))
    else:
        mean, interquartile_mean = Estimate(run.mean, run.ci95), None
        score, regret = _known(run.score, run.score_ci95), _known(run.regret, run.regret_ci95)
    steps = [each.env_steps for each in runs if each.env_steps is not None]
    return Row(
        name=method.label,
        first=run,
        left_out=method.left_out,
        runs=len(runs),
        env_steps=round(sum(steps) / len(steps)) if len(steps) == len(runs) else None,
        mean=mean,
        score=score,
        regret=regret,
        interquartile_mean=interquartile_mean,
        difference=difference,
        exact=None if several else run.exact,
        curve=curves.mean(axis=0),
        curve_half_widths=spread,
        published=published,
    )


def _known(mean: float | None, ci95: tuple[float, float] | None) -> Estimate | None:
    return None if mean is None or ci95 is None else Estimate(mean, ci95)


def _rescaled(mean: Estimate, run: Record) -> tuple[Estimate | None, Estimate | None]:
    """A mean as a score and as a regret. The score is undefined where a single run's is."""
    if run.optimal is None or run.score is None:
        return None, None
    slope = math.nan if math.isnan(run.score) else 1 / (run.optimal - run.random)
    return _line(mean, run.random, slope), _line(mean, run.optimal, -1.0)


def _line(estimate: Estimate, zero: float, slope: float) -> Estimate:
    low, high = sorted((end - zero) * slope for end in estimate.ci95)
    return Estimate((estimate.mean - zero) * slope, (low, high))
