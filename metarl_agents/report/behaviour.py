"""Figures of what an agent did within a trial: its paths, and where it spent its steps."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl_agents.report import style
from metarl_agents.report.places import BEFORE, Landmarks, Places, Positions, Recorded
from metarl_agents.results.statistics import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage
    from matplotlib.lines import Line2D

MOST_STAGES = 4
_MOST_PATHS = 3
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
            adaptation suite up to three scored ones from each of those rounds.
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
    paths = {name: [places.path(task, episode) for episode in stages[name]] for name in stages}
    lines = {}
    # Paths in a room run along the same lines, so each stage is moved aside a little.
    shifts = (np.arange(len(stages)) - (len(stages) - 1) / 2) * min(0.15, 0.6 / len(stages))
    for name, colour, shift in zip(stages, [*colours, _STAGE_COLOURS[-1]], shifts, strict=True):
        for index, path in reversed(list(enumerate(paths[name]))):  # the first stands out, on top
            x, y = (path + (shift if places.grid else 0)).T
            width, alpha, dot = (0.5, 0.4, 2) if index else (1.3 if places.grid else 0.9, 1.0, 3.5)
            (lines[name],) = ax.plot(x, y, color=colour, linewidth=width, alpha=alpha)
            lines[name].set(marker="o", markersize=dot, markevery=[len(x) - 1])
        lines[name].set_label(name)
    starts = np.array([path[0] for some in paths.values() for path in some])
    (lines["start"],) = ax.plot(*starts.T, "o", label="start", zorder=4)
    lines["start"].set(markersize=5, markerfacecolor="white", markeredgecolor=style.INK)
    marks = places.landmarks(task) if landmarks is None else landmarks
    lines |= _mark(ax, places, marks)
    # Before adapting an agent may roam far: that runs off the edge, or it would dwarf the rest.
    framed = [path for name in stages if name != BEFORE or len(stages) == 1 for path in paths[name]]
    _frame(ax, places.grid, _square(places, framed, marks))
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
    x, y = np.concatenate([places.path(index, e)[1:] for index in tasks for e in chosen]).T
    marks = landmarks if landmarks is not None else {} if task is None else places.landmarks(task)
    if places.grid:
        columns = rows = np.arange(places.grid + 1) - 0.5
    else:
        every = [places.path(index, e) for index in tasks for e in _checked(places, None)]
        low, high = _square(places, every, marks)
        columns, rows = np.linspace(low, high, _BINS + 1).T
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
    for line in _mark(ax, places, marks).values():
        line.set_markersize(0.65 * line.get_markersize())  # to leave its cell's colour in sight
    _frame(ax, places.grid, np.c_[columns, rows][[0, -1]])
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


def _square(places: Places, paths: list[Floats], landmarks: Landmarks) -> Floats:
    """The lower left and upper right corners of a view of all these."""
    marked = np.reshape([*landmarks.values()], (-1, 2))
    radius = getattr(places.dynamics, "goal_radius", 0)
    points = np.concatenate([*paths, marked - radius, marked + radius])
    low, high = points.min(axis=0), points.max(axis=0)
    corners: Floats = (low + high) / 2 + np.array([[-0.55], [0.55]]) * ((high - low).max() or 1.0)
    return corners


def _frame(ax: Axes, grid: int | None, corners: Floats) -> None:
    """A room shows its cells and no numbers; a plane its coordinates."""
    ax.spines[:].set_color(style.FAINT)
    if grid is None:
        ax.set(xlim=corners[:, 0], ylim=corners[:, 1], aspect="equal")
        ax.locator_params(nbins=4)
        ax.tick_params(labelsize="small", color=style.FAINT)
        return
    edges: Any = np.arange(grid + 1) - 0.5
    for lines in (ax.hlines, ax.vlines):
        lines(edges, edges[0], edges[-1], color="#dfe3e8", linewidth=0.5, zorder=1)
    ax.set(xlim=edges[[0, -1]], ylim=edges[[0, -1]], xticks=[], yticks=[], aspect="equal")
