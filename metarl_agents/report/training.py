"""Training curves: a line for each method, over its seeds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from metarl_agents.report import style
from metarl_agents.report.labels import Method, methods
from metarl_agents.results.statistics import Floats
from metarl_envs.checks import one_of
from metarl_envs.intervals import half_widths

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

Clock = Literal["env_steps", "iteration"]

_CLOCKS = ("env_steps", "iteration")
_MOST_POINTS = 200
_FEWEST_FOR_A_BAND = 5
_STROKES = ("-", "--", ":", "-.")


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """What figures and the page show of a run."""

    name: str
    """Of this run, such as its folder."""
    method: str
    """The algorithm, or the caller's name for it."""
    columns: Mapping[str, Floats] = field(repr=False)
    """Each metric at every logged iteration; NaN where a row lacks it."""
    curves: tuple[str, ...]
    """The metrics worth a line, the most telling first."""
    env: str = ""
    env_arguments: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """All that defines the run, its env and its seed included."""
    summary: Mapping[str, float | None] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Any, name: str = "") -> TrainingRun:
        """From a trained agent, or from a run folder that has been read."""
        if isinstance(run, TrainingRun):
            return run
        if not (hasattr(run, "record") and hasattr(run, "metrics")):
            raise TypeError(f"a training run must be a trained agent, got {run!r:.80}")
        record, columns = run.record, columns_of(run.metrics)
        logged = [key for key in columns if key not in _CLOCKS]
        curves = [key for key in run.curves if key in logged]
        summary = getattr(run, "summary", None)  # an agent's is a method, which would play games
        return cls(
            name or record.algorithm,
            record.algorithm,
            columns,
            tuple(curves or sorted(key for key in logged if "return" in key) or logged[:1]),
            str(record.env),
            ", ".join(f"{key}={value}" for key, value in sorted(record.env.arguments.items())),
            {**record.method(), "seed": record.settings.get("seed")},
            summary if isinstance(summary, Mapping) else {},
        )

    def last(self, clock: Clock) -> int | None:
        column = self.columns.get(clock, np.empty(0))
        return int(column[-1]) if len(column) and np.isfinite(column[-1]) else None

    def counts(self, clock: Clock) -> bool:
        """Whether every row has it."""
        return bool(self.last(clock) and np.isfinite(self.columns[clock]).all())

    def points(self, metric: str, clock: Clock) -> tuple[Floats, Floats]:
        """A long run's are means over equal stretches of rows."""
        known = np.isfinite(self.columns[metric])
        pairs = np.stack([self.columns[clock][known], self.columns[metric][known]], axis=1)
        x, y = binned(pairs, _MOST_POINTS).T
        return x, y


def binned(rows: Floats, most: int) -> Floats:
    """The means of at most `most` equal stretches of rows."""
    return np.array([part.mean(axis=0) for part in np.array_split(rows, min(len(rows), most))])


def columns_of(rows: Iterable[Mapping[str, Any]]) -> dict[str, Floats]:
    """Rows of metrics as columns. A metric that never has a number is left out."""
    listed = list(rows)
    keys = dict.fromkeys(key for row in listed for key in row)
    columns = {key: np.array([_number(row.get(key)) for row in listed]) for key in keys}
    return {key: column for key, column in columns.items() if np.isfinite(column).any()}


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) else math.nan


def training_methods(runs: Sequence[TrainingRun]) -> list[Method[TrainingRun]]:
    """Two stages of one run share a seed, so they are told apart by how far each has trained."""

    def identify(run: TrainingRun) -> tuple[str, dict[str, Any]]:
        kept = {key: value for key, value in run.settings.items() if key != "seed"}
        stage = {"trained to": run.last("iteration")} if run in staged else {}
        return run.method, {**kept, **stage}

    staged: list[TrainingRun] = []
    for method in methods(runs, identify):
        seeds = Counter(run.settings.get("seed") for run in method.runs)
        if any(seed is not None and count > 1 for seed, count in seeds.items()):
            staged += method.runs
    return methods(runs, identify)


def plot_training(
    ax: Axes,
    runs: Sequence[TrainingRun],
    metric: str | Sequence[str] | None = None,
    *,
    x: Clock | None = None,
    colours: style.Colours | None = None,
    legend: bool = True,
) -> dict[str, Line2D]:
    """See `metarl_agents.figures.plot_training`, which also reads run folders."""
    trained = [run for run in runs if run.curves]
    if not trained:
        raise ValueError("there is no training to draw: none of the runs has logged an iteration")
    clock, groups = _clock(trained, x), training_methods(trained)
    series = [(method, key) for method in groups for key in _metrics(method, metric, len(groups))]
    keys = list(dict.fromkeys(key for _, key in series))
    several = len(series) > len(groups)
    by_metric = several and len(groups) == 1
    hues = [_words(key) if by_metric else method.label for method, key in series]
    colour, lines = style.choose_colours([list(dict.fromkeys(hues))], colours), {}
    for (method, key), hue in zip(series, hues, strict=True):
        label = hue if by_metric or len(keys) == 1 else f"{hue}: {_words(key)}"
        stroke = _STROKES[keys.index(key) % len(_STROKES) if several and not by_metric else 0]
        curves = [run.points(key, clock) for run in method.runs]
        lines[label] = _over_seeds(ax, curves, colour[hue], stroke, label)
        lines[label].set_zorder(3 - len(lines) / 100)  # the first on top
    if len(groups) == 1:
        _mark_restarts(ax, max(trained, key=lambda run: run.last(clock) or 0), clock)
    shared = "return" if all("return" in key for key in keys) else ""
    style.dress(ax, _words(clock), _words(keys[0]) if len(keys) == 1 else shared)
    style.whole_ticks(ax)
    ax.set_xlim(left=0)
    if legend:
        style.add_legend(ax, lines)
    return lines


def _mark_restarts(ax: Axes, run: TrainingRun, clock: Clock) -> None:
    """Fade and divide the trainings from new weights, whose drops would look like collapses."""
    edges = run.columns[clock][np.flatnonzero(np.diff(run.columns.get("restart", [])) > 0)]
    if len(edges):
        upright = ax.get_xaxis_transform()
        ax.axvspan(0, edges[-1], color="white", alpha=0.6, linewidth=0, zorder=4)
        ax.vlines(edges, 0, 1, "0.6", ":", transform=upright, linewidth=0.8, zorder=4.1)
        ax.text(
            edges[-1], 0.02, "restarts ", color="0.4", ha="right", transform=upright, zorder=4.2
        )


def _words(key: str) -> str:
    return key.replace("_", " ")


def _clock(runs: Sequence[TrainingRun], clock: Clock | None) -> Clock:
    lacking = [run.name for run in runs if not run.counts("env_steps")]
    if clock is None:
        return "iteration" if lacking else "env_steps"
    if one_of("x", clock, _CLOCKS) == "env_steps" and lacking:
        raise ValueError(f"{lacking[0]} did not count its env steps; give x='iteration'")
    return clock


def _metrics(
    method: Method[TrainingRun], metric: str | Sequence[str] | None, rivals: int
) -> list[str]:
    """By default a lone method shows all its curves, and one among several its first."""
    if metric is None:
        shared = [k for k in method.runs[0].curves if all(k in run.columns for run in method.runs)]
        return shared if rivals == 1 else shared[:1]
    keys = [metric] if isinstance(metric, str) else list(metric)
    for run in method.runs:
        for key in keys:
            one_of(f"metric of {run.name}", key, run.columns)
    return keys


def _over_seeds(
    ax: Axes, curves: list[tuple[Floats, Floats]], colour: str, stroke: str, label: str
) -> Line2D:
    """The mean, only where every seed has a value: runs that end early would bias it beyond.

    A few seeds are each drawn faintly, which says more than their interval. More get a 95% band,
    and are drawn only where they outlast it.
    """
    start, end = max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves)
    grid = min((x for x, _ in curves), key=lambda x: x[-1])
    grid = grid[grid >= start]
    values = np.array([np.interp(grid, x, y) for x, y in curves])
    mean, banded = values.mean(axis=0), len(curves) >= _FEWEST_FOR_A_BAND
    if banded:
        half = half_widths(values)
        ax.fill_between(grid, mean - half, mean + half, color=colour, alpha=0.18, linewidth=0)
    for x, y in curves if len(curves) > 1 else ():
        shown = x >= (end if banded else x[0])
        ax.plot(x[shown], y[shown], color=colour, alpha=0.3, linewidth=0.6, linestyle=stroke)
    marker = "o" if len(grid) < 3 else ""
    (line,) = ax.plot(
        grid, mean, stroke, color=colour, linewidth=1.5, marker=marker, label=style.literal(label)
    )
    return line


def curves_png(rows: Iterable[Mapping[str, Any]], keys: Sequence[str], title: str) -> bytes:
    """The picture in a run's own folder."""
    columns = columns_of(rows)
    curves = tuple(key for key in keys if key in columns)

    def draw(ax: Axes) -> None:
        if curves:
            plot_training(ax, [TrainingRun(title, _words(curves[0]), columns, curves)])
        ax.set_title(style.literal(title))

    return style.picture(draw, "png", (6.4, 3.6), dpi=110)
