"""Figures of results on one suite: returns by episode or update, regret, and scores."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from metarl_agents.report import style
from metarl_agents.report.tables import Row, Table, tables
from metarl_agents.report.training import binned
from metarl_agents.results.records import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

Results = Record | Iterable[Record] | Table

_MOST_POINTS, _FEW_POINTS = 100, 12


def plot_episodes(
    ax: Axes, results: Results, *, colours: style.Colours | None = None, legend: bool = True
) -> dict[str, Line2D]:
    """The mean return of each episode of a trial, or after each update of an adaptation suite.

    Bands are 95% intervals over tasks, and for several seeds over the seeds too. The optimum is
    dashed, and stands in for `oracle`. Returns the lines by their labels.
    """
    table = _table(ax, results)
    first, count = table.first, len(table.first.curve)
    if not count:
        raise ValueError(f"{first.suite} scores whole games, and has no curve; use plot_scores")
    adapts = first.kind == "adaptation"
    x = np.arange(count) + (0.0 if adapts else 1.0)
    lines = {}
    if first.optimal is not None:
        level = np.full(count, first.optimal / (1 if adapts else count))
        (lines["optimum"],) = ax.plot(x, level, "--", color=style.INK, lw=1, label="optimum")
        lines["optimum"].set_marker("_" if count == 1 else "")
    curves = {
        row.name: binned(np.c_[x, row.curve, row.curve_half_widths], _MOST_POINTS).T
        for row in _rivals(table)
    }
    lines |= _lines(ax, curves, colours)
    for name, (steps, y, half) in curves.items():
        ax.fill_between(steps, y - half, y + half, color=lines[name].get_color(), alpha=0.15, lw=0)
    for figure in table.others:
        if len(figure.curve) == count:
            (lines[figure.label],) = ax.plot(
                x, figure.curve, "D:", color=style.INK, markerfacecolor="white", markersize=3.5
            )
            lines[figure.label].set(label=style.literal(figure.label), linewidth=1)
    _dress(ax, first, "updates" if adapts else "episode", f"{_metric(first)} per episode")
    style.whole_ticks(ax)
    if legend:
        style.add_legend(ax, lines)
    return lines


def plot_regret(
    ax: Axes, results: Results, *, colours: style.Colours | None = None, legend: bool = True
) -> dict[str, Line2D]:
    """What each agent has lost so far in a trial, against playing each task's optimum throughout.

    `random` runs off the top, where it would flatten the others. Returns the lines by their labels.
    """
    table = _table(ax, results)
    first = table.first
    if not has_regret(table) or first.optimal is None:
        raise ValueError(
            f"regret needs a trial suite with a known optimum and an agent other than the oracle,"
            f" which these results on {first.suite} are not; use plot_episodes or plot_scores"
        )
    curves = {}
    for row in _rivals(table):
        lost = (first.optimal / len(row.curve) - row.curve) * (-1 if first.lower_is_better else 1)
        curves[row.name] = np.stack([np.arange(len(lost) + 1), np.cumsum(np.append(0.0, lost))])
    lines = _lines(ax, curves, colours)
    regrets = [regret for name, (_, regret) in curves.items() if name != "random"]
    if regrets and np.max(regrets) > 0:
        ax.set_ylim(1.15 * np.min(regrets), 1.15 * np.max(regrets))
    _dress(ax, first, "episode", "cumulative regret")
    style.whole_ticks(ax)
    if legend:
        style.add_legend(ax, lines)
    return lines


def plot_scores(
    ax: Axes, results: Results, *, colours: style.Colours | None = None
) -> dict[str, Line2D]:
    """Each agent's mean with its 95% interval, best on top. Published figures are hollow diamonds.

    Returns the dots by their labels.
    """
    table = _table(ax, results)
    colour, dots = style.choose_colours([sorted(row.name for row in table.rows)], colours), {}
    for place, row in enumerate(table.rows):
        ax.hlines(place, *row.mean.ci95, color=colour[row.name], linewidth=1.5)
        (dots[row.name],) = ax.plot(row.mean.mean, place, "o", color=colour[row.name], markersize=4)
    published = [(place, row.published) for place, row in enumerate(table.rows) if row.published]
    for place, figure in [*published, *enumerate(table.others, len(table.rows))]:
        (diamond,) = ax.plot(table.value(figure), place, "D", color=style.INK, mfc="none", ms=4)
        diamond.set_markeredgewidth(0.7)
    if published:  # in our agents' rows a diamond has no label of its own
        ax.legend([diamond], ["published"], loc=(0, 1), frameon=False, fontsize="small")
    if table.first.optimal is not None:
        ax.axvline(table.first.optimal, color=style.INK, linestyle="--", linewidth=1)
        ax.annotate(
            "optimum",
            (table.first.optimal, 1),
            xycoords=ax.get_xaxis_transform(),
            ha="center",
            va="bottom",
            fontsize="small",
        )
    names = [*(row.name for row in table.rows), *(figure.label for figure in table.others)]
    ax.set_yticks(range(len(names)), [style.literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    measure = table.first.measure
    _dress(ax, table.first, f"return {measure}" if measure.startswith("after") else measure, "")
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    return dots


def has_regret(table: Table) -> bool:
    known = table.first.kind == "trial" and table.first.optimal is not None
    return known and bool(_rivals(table))


def _table(ax: Axes, results: Results) -> Table:
    style.check_axes(ax)
    suites = [results] if isinstance(results, Table) else tables(results)
    if len(suites) > 1:
        played = ", ".join(
            f"{t.first.num_tasks:,} {t.first.split} tasks of {t.first.suite}" for t in suites
        )
        raise ValueError(f"one figure shows results on the same tasks, and these are on {played}")
    return suites[0]


def _dress(ax: Axes, record: Record, x_label: str, y_label: str) -> None:
    caution = " (tasks not held out)" if record.held_out is False else ""
    style.dress(ax, x_label + caution, y_label)


def _metric(record: Record) -> str:
    """What an episode is scored by: "success" from "total success" or "success after 1 update"."""
    metric = record.measure.removeprefix("total ").removesuffix("after 1 update").strip()
    return "return" if metric in ("", "reward") else metric


def _rivals(table: Table) -> list[Row]:
    return [row for row in table.rows if row.name != "oracle" or table.first.optimal is None]


def _lines(
    ax: Axes, curves: dict[str, np.ndarray], colours: style.Colours | None
) -> dict[str, Line2D]:
    """Of rows x and y, with the first on top. A long line gets only a few markers, staggered."""
    names, lines = sorted(curves), {}  # not by rank, which differs from figure to figure
    colour, marker = style.choose_colours([names], colours), dict(zip(names, cycle(style.MARKERS)))
    for rank, (name, (x, y, *_)) in enumerate(curves.items()):
        stride = 1 if len(x) <= _FEW_POINTS else len(x) // 6
        (lines[name],) = ax.plot(x, y, color=colour[name], lw=1.3, zorder=3 - rank / 100)
        lines[name].set(marker=marker[name], markersize=3, markevery=(rank % stride, stride))
        lines[name].set_label(style.literal(name))
    return lines
