"""Results gathered into tables: one for each set of tasks, with a row for each method."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from metarl_agents.report.labels import Method, methods
from metarl_agents.report.published import PUBLISHED, Figure
from metarl_agents.results.pooling import by_run, compare, distinct, over_seeds, pooling_settings
from metarl_agents.results.records import Record, as_list
from metarl_agents.results.statistics import Floats, pooled_half_widths
from metarl_envs.checks import one_of
from metarl_envs.intervals import Estimate, around, mean_of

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
    """Of training."""
    evaluations: int
    """More than `runs` where a run was scored with several seeds."""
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
    measures: dict[str, Estimate]
    published: Figure | None


@dataclass(frozen=True)
class Table:
    first: Record
    """Stands for what all its results share: the suite, the tasks and the reference returns."""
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


def sees_task(record: Record) -> bool:
    """Whether the agent was told each task, which makes it a ceiling."""
    return record.public_settings.get("sees_task") is True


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
    """Best first."""
    settings: dict[Record, dict[str, Any]] = {}
    for name in {record.agent for record in records}:
        namesakes = [record for record in records if record.agent == name]
        settings.update(zip(namesakes, pooling_settings(namesakes), strict=True))
    found = methods(records, lambda record: (record.agent, settings[record]))
    sign = 1 if records[0].lower_is_better else -1
    return sorted(found, key=lambda method: sign * over_seeds(method.runs).mean.mean)


def _table(found: list[Method[Record]], against: str | None) -> Table:
    # An older result may not know the suite's size, or whether its tasks are held out.
    records = (record for method in found for record in method.runs)
    first = max(records, key=lambda r: (r.held_out is not None, r.suite_size is not None))
    rivals = [m for m in found if m.name not in _CEILINGS and not sees_task(m.runs[0])]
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
    others.sort(key=lambda figure: _value(figure, first), reverse=not first.lower_is_better)
    return Table(first, rows, reference.label if reference else None, others)


def _value(figure: Figure, first: Record) -> float:
    if figure.mean is not None:
        return figure.mean
    return (
        math.nan if first.optimal is None or figure.score is None else first.optimal * figure.score
    )


def _row(method: Method[Record], difference: Estimate | None, published: Figure | None) -> Row:
    records, runs = method.runs, by_run(method.runs)
    first, (mean, interquartile_mean) = records[0], over_seeds(records)
    steps = [run[0].env_steps for run in runs if run[0].env_steps is not None]
    curve, curve_half_widths = _pooled(runs, lambda r: (r.curve, r.curve_half_widths))
    known = first.score is not None
    measures = dict.fromkeys(name for record in records for name in record.measures)
    return Row(
        name=method.label,
        first=first,
        left_out=method.left_out,
        runs=len(runs),
        evaluations=len(records),
        env_steps=round(sum(steps) / len(steps)) if len(steps) == len(runs) else None,
        mean=mean if records[1:] else Estimate(first.mean, first.ci95),
        score=around(*_pooled(runs, lambda r: _spread(r.score, r.score_ci95))) if known else None,
        regret=around(*_pooled(runs, lambda r: _spread(r.regret, r.regret_ci95)))
        if known
        else None,
        interquartile_mean=interquartile_mean if runs[1:] else None,
        difference=difference,
        exact=first.exact if len(runs) == len({r.exact for r in records}) == 1 else None,
        curve=curve,
        curve_half_widths=curve_half_widths,
        measures={name: _measure(runs, name) for name in measures},
        published=published,
    )


def _spread(mean: Any, ci95: Any) -> tuple[float, float]:
    return mean, Estimate(mean, ci95).half_width


def _pooled(runs: list[list[Record]], figure: Callable[[Record], Any]) -> tuple[Any, Any]:
    """The mean and half-width over runs, of a figure that each result gives with its own."""
    values, widths = np.stack([np.mean([figure(r) for r in run], axis=0) for run in runs], axis=1)
    return values.mean(axis=0), pooled_half_widths(values, widths, runs[0][0].num_tasks)


def _measure(runs: list[list[Record]], name: str) -> Estimate:
    """Over the runs alone, and undefined if any lacks it."""
    return mean_of(
        np.array([np.mean([r.measures.get(name, math.nan) for r in run]) for run in runs])
    )
