"""Figures for papers. Each `plot_` function draws on a matplotlib `Axes` that you give it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from metarl_agents.registry import shipped_agents
from metarl_agents.report import drawings, style, training
from metarl_agents.report.behaviour import plot_paths as plot_paths
from metarl_agents.report.behaviour import plot_visits as plot_visits
from metarl_agents.report.curves import plot_episodes as plot_episodes
from metarl_agents.report.curves import plot_regret as plot_regret
from metarl_agents.report.curves import plot_scores as plot_scores
from metarl_agents.report.places import Recorded, trajectories_of
from metarl_agents.report.style import FigureFormat
from metarl_agents.report.tables import tables
from metarl_agents.report.training import Clock, TrainingRun
from metarl_agents.results.records import Record, as_list
from metarl_agents.runs.folder import CONFIG, read_run, runs_under
from metarl_envs.checks import one_of
from metarl_envs.files import StrPath, atomic_write, expanded

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_LONGEST_NAME = 100


def training_runs(runs: Any) -> list[TrainingRun]:
    """What figures need of some runs. A folder is only read: no env is made, and no code run.

    `runs` is a trained agent, a run folder, a folder of runs or a shipped agent's name; a list of
    those; or a dict from names of your own to any of these.
    """
    if isinstance(runs, Mapping):
        return [
            replace(run, method=str(name)) for name in runs for run in training_runs(runs[name])
        ]
    if isinstance(runs, str | os.PathLike):
        return [TrainingRun.of(read_run(folder), name) for name, folder in _run_folders(runs)]
    if isinstance(runs, Iterable):
        return [run for member in runs for run in training_runs(member)]
    return [TrainingRun.of(runs)]


def _run_folders(name: StrPath) -> Iterator[tuple[str, Path]]:
    path, shipped = expanded(name), shipped_agents()
    if not path.exists():
        path = shipped[one_of("run folder or shipped agent", os.fspath(name), shipped)]
    folders = [path] if (path / CONFIG).exists() else runs_under(path)
    if not folders:
        raise FileNotFoundError(f"{path} holds no run folder")
    return ((run.name if run in shipped.values() else str(run), run) for run in folders)


def plot_training(
    ax: Axes,
    runs: Any,
    metric: str | Sequence[str] | None = None,
    *,
    x: Clock | None = None,
    colours: style.Colours | None = None,
    legend: bool = True,
) -> dict[str, Line2D]:
    """Training curves: for each method, the mean of its runs that differ by seed alone.

    Up to four seeds are each drawn faintly; more get a 95% band.

    Args:
        ax: Is drawn on.
        runs: Anything that `training_runs` takes.
        metric: One or several keys of the runs' metrics. By default each method's main one, or
            all the curves of a method that is alone.
        x: By default "env_steps", unless some run did not count them; then "iteration".
        colours: For some or all of the labels.
        legend: Whether to add one.

    Returns:
        The lines by their labels.
    """
    style.check_axes(ax)
    trained = training_runs(runs)
    return training.plot_training(ax, trained, metric, x=x, colours=colours, legend=legend)


def save_figures(
    folder: StrPath,
    results: Record | Iterable[Record] = (),
    runs: Any = (),
    *,
    trajectories: Iterable[Recorded] = (),
    format: FigureFormat = "pdf",
) -> list[Path]:
    """Write every figure that fits, as `metarl report --figures` does, and return the files."""
    one_of("format", format, get_args(FigureFormat))
    records = as_list(results) if results else []
    suites = tables(records) if records else []
    colours, wanted = drawings.table_colours(suites), []
    for table in suites:
        wanted += [*drawings.of_curves(table, colours), drawings.of_scores(table, colours)]
    for group in drawings.training_groups(training_runs(runs)):
        wanted += drawings.of_training(group)
    for recorded in drawings.recordings(records, map(trajectories_of, trajectories)):
        wanted += drawings.of_behaviour(recorded)
    if not wanted:
        raise ValueError(
            "there is nothing to draw: figures need results, a run that has trained, or the"
            " trajectories of an env that says where its agent is"
        )
    target = expanded(folder)
    if os.path.lexists(target) and not target.is_dir():
        raise NotADirectoryError(f"figures go in a folder, and {target} is a file or a broken link")
    target.mkdir(parents=True, exist_ok=True)
    paths = [
        target / f"{name}.{format}" for name in _file_names(drawing.name for drawing in wanted)
    ]
    for path, drawing in zip(paths, wanted, strict=True):
        atomic_write(path, style.picture(drawing.draw, format, drawing.size, drawing.panels))
    return paths


def _file_names(names: Iterable[str]) -> Iterator[str]:
    """Safe for LaTeX and any file system, and unlike each other even where case is ignored."""
    taken: set[str] = set()
    for name in names:
        chosen = safe = re.sub(r"[^a-z0-9]+", "-", name.lower())[-_LONGEST_NAME:].strip("-")
        copies = 1
        while chosen in taken:
            copies += 1
            chosen = f"{safe}-{copies}"
        taken.add(chosen)
        yield chosen
