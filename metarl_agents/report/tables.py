"""Results gathered into tables: one for each set of tasks, with a row for each method."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from metarl_agents.report.labels import Method, methods
from metarl_agents.report.published import PUBLISHED, Figure
from metarl_agents.results.pooling import by_run, compare, distinct, over_seeds, pooling_settings
from metarl_agents.results.records import Record, as_list
from metarl_agents.results.statistics import Floats, pooled_half_widths
from metarl_envs.checks import one_of
from metarl_envs.intervals import Estimate, around, mean_of

_CEILINGS = ("oracle", "optimal", "all-seeing")
"""Baselines that stand for the optimum, and are no agent's rival."""


class Row:
    """One agent, or several training runs of one method. Its figures are means over the runs."""

    def __init__(self, method: Method[Record]) -> None:
        self.name, self.left_out, self.records = method.label, method.left_out, method.runs
        self._runs = by_run(self.records)
        self.first = first = self.records[0]
        """Stands for what its runs share: the agent's name, the settings and the training env."""
        self.runs = len(self._runs)
        mean, middle = over_seeds(self.records)
        self.mean = mean if self.records[1:] else Estimate(first.mean, first.ci95)
        self.interquartile_mean = middle if self.runs > 1 else None
        self.score, self.regret = self._estimate("score"), self._estimate("regret")
        totals = None if first.of_team else self._by_run(attrgetter("totals"))
        curves = self._pooled(attrgetter("curve", "curve_half_widths"), totals)
        self.curve, self.curve_half_widths = curves
        self.exact = first.exact if self.runs == len({r.exact for r in self.records}) == 1 else None
        steps = [run[0].env_steps for run in self._runs if run[0].env_steps is not None]
        self.env_steps = round(sum(steps) / self.runs) if len(steps) == self.runs else None
        self.measures = {
            name: mean_of(self._by_run(lambda r, name=name: r.measures.get(name, math.nan)))
            for name in dict.fromkeys(name for record in self.records for name in record.measures)
        }
        self.difference: Estimate | None = None
        """This agent minus the table's reference, paired."""
        self.published: Figure | None = None

    @property
    def sees_task(self) -> bool:
        return self.first.public_settings.get("sees_task") is True

    @property
    def competes(self) -> bool:
        return self.first.agent not in _CEILINGS and not self.sees_task

    def _by_run(self, figure: Callable[..., Any]) -> Floats:
        return np.array([np.mean([figure(record) for record in run], axis=0) for run in self._runs])

    def _pooled(
        self, figure: Callable[[Record], Any], like: Floats | None = None
    ) -> tuple[Any, Any]:
        """The mean and half-width over runs, of a figure that each result gives with its own."""
        values, widths = self._by_run(figure).swapaxes(0, 1)
        return values.mean(axis=0), pooled_half_widths(values, widths, self.first.num_tasks, like)

    def _estimate(self, name: str) -> Estimate | None:
        """None without an optimum."""
        if getattr(self.first, name) is None:
            return None
        ends = f"{name}_ci95"
        return around(*self._pooled(lambda r: (getattr(r, name), np.ptp(getattr(r, ends)) / 2)))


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
        return figure.value(self.first.optimal)

    @property
    def uniform(self) -> Estimate:
        return Estimate(self.first.random, self.first.random_ci95 or (self.first.random,) * 2)


def tables(results: Record | Iterable[Record], against: str | None = None) -> list[Table]:
    """`against` is the row, or the best row of the agent, that the others are compared with.

    By default that is the best row.
    """
    grouped: dict[object, list[Record]] = {}
    for record in distinct(as_list(results)):
        grouped.setdefault(record.task_set, []).append(record)
    suites = [_rows(records) for records in grouped.values()]
    if against is not None:
        names = (name for rows in suites for row in rows for name in (row.first.agent, row.name))
        one_of("agent to compare against", against, dict.fromkeys(names))
    return [_table(rows, against) for rows in suites]


def _rows(records: list[Record]) -> list[Row]:
    """Best first."""
    settings: dict[Record, dict[str, Any]] = {}
    for name in {record.agent for record in records}:
        namesakes = [record for record in records if record.agent == name]
        settings.update(zip(namesakes, pooling_settings(namesakes), strict=True))
    rows = map(Row, methods(records, lambda record: (record.agent, settings[record])))
    return sorted(rows, key=lambda row: row.mean.mean, reverse=not records[0].lower_is_better)


def _table(rows: list[Row], against: str | None) -> Table:
    # An older result may not know the suite's size, or whether its tasks are held out.
    records = (record for row in rows for record in row.records)
    first = max(records, key=lambda r: (r.held_out is not None, r.suite_size is not None))
    rivals = [row for row in rows if row.competes]
    named = [row for row in rows if against in (row.name, row.first.agent)]
    reference = named[0] if named and len(rows) > 1 else rivals[0] if len(rivals) > 1 else None
    for row in rows:
        if reference is not None and row is not reference:
            row.difference = compare(row.records, reference.records)
    best = {row.first.agent: row for row in reversed(rows)}  # a paper gives its best settings too
    others = []
    for figure in PUBLISHED.get(first.suite, ()):
        if figure.agent in best:
            best[figure.agent].published = figure
        elif math.isfinite(figure.value(first.optimal)):
            others.append(figure)
    others.sort(key=lambda figure: figure.value(first.optimal), reverse=not first.lower_is_better)
    return Table(first, rows, reference.name if reference else None, others)
