"""Which lines the report draws, for a table of results and for training runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metarl_agents.report.charts import Chart, Line
from metarl_agents.report.tables import Row, Table
from metarl_agents.results.statistics import Floats

_PALETTE = (
    *("#1d63d8", "#e2571e", "#12916b", "#a03fc4", "#c99700", "#19a7c9", "#d6336c"),
    *("#6b8e00", "#8a5a3c", "#3d3a8c", "#f08fae", "#6fc28a", "#8fb0f0", "#f2a65a"),
)
_FIXED = {"oracle": "#1f2937", "random": "#9ca3af"}
_MOST_POINTS = 100


@dataclass(frozen=True)
class TrainingRun:
    """What the report shows of a run folder."""

    name: str
    algorithm: str
    env: str
    env_arguments: str
    settings: Mapping[str, Any]
    iterations: int
    curves: Mapping[str, Sequence[tuple[float, float]]]
    """For each metric, the most telling first: (iteration, value)."""
    summary: Mapping[str, float | None]


def colours(groups: Sequence[Sequence[str]]) -> dict[str, str]:
    """A colour for each name, to keep across a page: the least used among those seen with it."""
    chosen = dict(_FIXED)
    for name in (name for group in groups for name in group if name not in chosen):
        beside = [chosen.get(other) for group in groups if name in group for other in group]
        chosen[name] = min(_PALETTE, key=beside.count)
    return chosen


def result_charts(table: Table, colour: Mapping[str, str]) -> list[Chart]:
    if table.first.protocol == "riddle":
        return []
    rows = [row for row in table.rows if row.name != "oracle"]
    if table.first.protocol == "adaptation":
        return [_adaptation_chart(table, rows, colour)]
    episodes = len(table.first.curve)
    optimum, x = table.first.optimal / episodes, np.arange(1.0, episodes + 1)
    learning = [Line("optimum", _FIXED["oracle"], (1, episodes), (optimum, optimum), dashed=True)]
    regrets = []
    for row in rows:
        bands = row.curve_half_widths if episodes <= _MOST_POINTS else None
        learning.append(Line(row.name, colour[row.name], _binned(x), _binned(row.curve), bands))
        regret = np.cumsum(np.append(0.0, optimum - row.curve))
        regrets.append(Line(row.name, colour[row.name], np.append(0.0, x), regret))
    charts = [Chart("Return in each episode", "episode", learning)]
    worst = max((row.regret.mean for row in rows if row.name != "random"), default=0.0)
    top = 1.15 * worst if worst > 0 else None
    return [*charts, Chart("Cumulative regret", "episode", regrets, top)] if regrets else charts


def _binned(values: Floats) -> Floats:
    parts = np.array_split(values, min(len(values), _MOST_POINTS))
    return np.array([part.mean() for part in parts])


def _adaptation_chart(table: Table, rows: list[Row], colour: Mapping[str, str]) -> Chart:
    x, optimum = np.arange(len(table.first.curve)), table.first.optimal
    lines = [Line("optimum", _FIXED["oracle"], x[[0, -1]], (optimum, optimum), dashed=True)]
    lines += [Line(r.name, colour[r.name], x, r.curve, r.curve_half_widths) for r in rows]
    lines += [
        Line(f"{figure.method} (published)", "#b45309", x, figure.curve, dashed=True)
        for figure in table.others
        if len(figure.curve) == len(x)
    ]
    return Chart("Return per episode", "updates", lines)


def variants(runs: Sequence[TrainingRun]) -> list[str]:
    """For each run, the settings other than the seed in which it differs from some other."""
    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "seed")
    differing = [key for key in keys if len({repr(run.settings.get(key)) for run in runs}) > 1]
    return [", ".join(f"{key}={run.settings.get(key)}" for key in differing) for run in runs]


def training_chart(runs: Sequence[TrainingRun]) -> Chart:
    """A line for each seed: of every metric if the settings agree, else of the first metric."""
    labels, keys = variants(runs), list(dict.fromkeys(key for run in runs for key in run.curves))
    alike = len(set(labels)) == 1
    series = [
        (key.replace("_", " ") if alike else label, run.curves[key])
        for run, label in zip(runs, labels, strict=True)
        for key in (keys if alike else keys[:1])
        if key in run.curves
    ]
    colour = colours([[label for label, _ in series]])
    lines = [Line(label, colour[label], *np.transpose(points)) for label, points in series]
    title = "Learning curves" if alike or not keys else keys[0].replace("_", " ").capitalize()
    return Chart(title, "iteration", lines)
