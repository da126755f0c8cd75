"""Figures of what an agent did within a trial: its paths, and where it spent its steps."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl_agents.report import style
from metarl_agents.report.places import Landmarks, Places, Positions, Recorded

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage
    from matplotlib.lines import Line2D

MOST_STAGES = 4
_MOST_PATHS = 20
"""Of one stage."""
_BINS = 25
_STAGE_COLOURS = ("#8b929e", "#e69f00", "#009e73", "#0072b2")
"""The first stage is always grey, and the last blue."""
_LANDMARKS = (("*", 13, "#d55e00"), ("s", 7, "#cc79a7"), ("^", 8, "#882255"))


def spread(stages: dict[str, list[int]]) -> dict[str, list[int]]:
    """The first few stages, in which most is learned, and the last."""
    names = list(stages)
    return {name: stages[name] for name in [*names[:-1][: MOST_STAGES - 1], names[-1]]}


def plot_paths(
    ax: Axes,
    recorded: Recorded,
    task: int = 0,
    episodes: Sequence[int] | None = None,
    *,
    positions: Positions | None = None,
    landmarks: Landmarks | None = None,
    legend: bool = True,
) -> dict[str, Line2D]:
    """Where an agent went on one task: by episode, or before and after each update.

    Args:
        ax: Is drawn on.
        recorded: A result of `evaluate(..., record=True)`, its trajectories, or their file.
        task: Its index in the suite.
        episodes: Which to draw, from 0. By default the first three and the last, or on an
            adaptation suite up to 20 scored ones from each of those rounds.
        positions: For an env of your own: from observations (steps, ...) to (steps, 2).
        landmarks: Places to mark, by name. By default the task's own, such as its goal.
        legend: Whether to add one.

    Returns:
        A line for each entry of the legend.
    """
    style.check_axes(ax)
    places = Places.of(recorded, positions)
    stages = {name: some[:_MOST_PATHS] for name, some in spread(places.stages()).items()}
    if episodes is not None:
        stages = places.stages(_checked(places, episodes))
    colours = [*_STAGE_COLOURS[:-1], *style.PALETTE[5:] * len(stages)][: len(stages) - 1]
    lines, starts = {}, []
    # Paths in a room run along the same lines, so each stage is moved aside a little.
    shifts = (np.arange(len(stages)) - (len(stages) - 1) / 2) * min(0.15, 0.6 / len(stages))
    for name, colour, shift in zip(stages, [*colours, _STAGE_COLOURS[-1]], shifts, strict=True):
        many = len(stages[name]) > 3
        for episode in stages[name]:
            path = places.path(task, episode)
            starts.append(path[0])
            x, y = (path + (shift if places.grid else 0)).T
            (line,) = ax.plot(x, y, color=colour, lw=0.7 if many else 1.4, alpha=0.6 if many else 1)
            line.set(marker="o", markersize=2 if many else 3.5, markevery=[len(x) - 1])
        lines[name] = line
        line.set_label(name)
    (lines["start"],) = ax.plot(*np.transpose(starts), "o", label="start", zorder=4)
    lines["start"].set(markersize=5, markerfacecolor="white", markeredgecolor=style.INK)
    lines |= _mark(ax, places, places.landmarks(task) if landmarks is None else landmarks)
    _frame(ax, places.grid)
    if legend:
        style.add_legend(ax, lines, outside=True)
    return lines


def plot_visits(
    ax: Axes,
    recorded: Recorded,
    task: int | None = 0,
    episodes: Sequence[int] | None = None,
    *,
    positions: Positions | None = None,
    landmarks: Landmarks | None = None,
    legend: bool = True,
) -> AxesImage:
    """The steps of an episode that end in each cell, on average; a plane is cut into 25 × 25.

    The arguments are those of `plot_paths`, but `episodes` is all by default, `task=None` means
    all the tasks, and the legend is a colour bar. It runs from 0 to the longest recorded episode,
    so that the panels of one recording compare.
    """
    from matplotlib.colors import LinearSegmentedColormap, PowerNorm

    style.check_axes(ax)
    places = Places.of(recorded, positions)
    recorded = places.recorded
    chosen = _checked(places, episodes)
    tasks = range(len(recorded.rewards)) if task is None else [task]
    x, y = np.concatenate([places.path(each, e)[1:] for each in tasks for e in chosen]).T
    marks = landmarks if landmarks is not None else {} if task is None else places.landmarks(task)
    if places.grid:
        columns = rows = np.arange(places.grid + 1) - 0.5
    else:
        every = [places.path(each, e) for each in tasks for e in _checked(places, None)]
        points = np.concatenate([*every, np.reshape([*marks.values()], (-1, 2))])
        low, high = points.min(axis=0), points.max(axis=0)
        steps = np.linspace(-0.55, 0.55, _BINS + 1) * ((high - low).max() or 1.0)
        columns, rows = (centre + steps for centre in (low + high) / 2)
    visits = np.histogram2d(y, x, [rows, columns])[0] / (len(tasks) * len(chosen))
    longest = max(np.bincount(row[row >= 0]).max() for row in recorded.episodes)
    image = ax.imshow(
        visits,
        LinearSegmentedColormap.from_list("visits", ["white", "#7fb8dd", "#0072b2", "#0b2a4a"]),
        PowerNorm(0.5, 0, longest),  # a single visit must show beside a whole episode's
        origin="lower",
        extent=(columns[0], columns[-1], rows[0], rows[-1]),
        interpolation="none",
    )
    _mark(ax, places, marks)
    _frame(ax, places.grid)
    if legend:
        bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.06, 0, 0.06, 1)))
        bar.set_label("steps per episode")
        bar.set_ticks(sorted({0, 1, round(longest / 4), round(longest / 2), longest}))
    return image


def _checked(places: Places, episodes: Sequence[int] | None) -> Sequence[int]:
    count = places.recorded.final_observations.shape[1]
    if episodes is None:
        return range(count)
    if not (np.ndim(episodes) == 1 and len(episodes) and set(episodes) <= set(range(count))):
        raise ValueError(f"episodes must list some of 0 to {count - 1}, got {episodes!r:.60}")
    return episodes


def _mark(ax: Axes, places: Places, landmarks: Landmarks) -> dict[str, Line2D]:
    from matplotlib.patches import Circle

    lines, radius = {}, getattr(places.dynamics, "goal_radius", 0)
    for (name, place), (marker, size, colour) in zip(landmarks.items(), cycle(_LANDMARKS)):
        (lines[name],) = ax.plot(*place, marker, color=colour, markersize=size, zorder=5)
        lines[name].set(markeredgecolor="white", markeredgewidth=0.6, label=style.literal(name))
        if radius:
            ax.add_patch(Circle(place, radius, color=colour, alpha=0.15, linewidth=0))
    return lines


def _frame(ax: Axes, grid: int | None) -> None:
    """A room shows its cells and no numbers; a plane its coordinates."""
    ax.spines[:].set_color(style.FAINT)
    if grid is None:
        ax.set_box_aspect(1)
        ax.set_aspect("equal", adjustable="box" if ax.images else "datalim")
        ax.locator_params(nbins=4)
        ax.tick_params(labelsize="small", color=style.FAINT)
        return
    edges: Any = np.arange(grid + 1) - 0.5
    for lines in (ax.hlines, ax.vlines):
        lines(edges, edges[0], edges[-1], color="#dfe3e8", linewidth=0.5, zorder=1)
    ax.set(xlim=edges[[0, -1]], ylim=edges[[0, -1]], xticks=[], yticks=[], aspect="equal")
