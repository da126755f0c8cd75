"""Which figures a report has. The page and `metarl report --figures` both take them from here."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl_agents.report import style
from metarl_agents.report.behaviour import plot_paths, plot_visits, spread
from metarl_agents.report.curves import has_regret, plot_episodes, plot_regret, plot_scores
from metarl_agents.report.places import Places, dynamics_of
from metarl_agents.report.tables import Table
from metarl_agents.report.training import TrainingRun, plot_training
from metarl_agents.results.records import Record
from metarl_agents.results.trajectories import Trajectories

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TASKS_SHOWN = 3
_PANEL_INCHES = 1.9


@dataclass(frozen=True)
class Drawing:
    name: str
    """For its file, once made safe."""
    title: str
    draw: Callable[..., Any]
    """Takes an Axes for each panel."""
    size: tuple[float, float] = (4.0, 2.8)
    panels: int = 1


def table_colours(tables: Sequence[Table]) -> dict[str, str]:
    return style.choose_colours([[row.name for row in table.rows] for table in tables])


def of_curves(table: Table, colours: style.Colours) -> list[Drawing]:
    suite, charts = table.first.suite, []
    if len(table.first.curve):
        draw = partial(plot_episodes, results=table, colours=colours)
        step = "episode" if table.first.kind == "trial" else "update"
        charts.append(Drawing(f"{suite}-{step}s", f"By {step}", draw))
    if has_regret(table):
        draw = partial(plot_regret, results=table, colours=colours)
        charts.append(Drawing(f"{suite}-regret", "Cumulative regret", draw))
    return charts


def of_scores(table: Table, colours: style.Colours, width: float = 3.6) -> Drawing:
    height = 0.3 + 0.22 * (len(table.rows) + len(table.others))
    draw = partial(plot_scores, results=table, colours=colours)
    return Drawing(f"{table.first.suite}-scores", "Scores", draw, (width, height))


def training_groups(runs: Iterable[TrainingRun]) -> list[list[TrainingRun]]:
    """Runs share a figure if they were trained on one env and lead with the same metric."""
    groups: dict[object, list[TrainingRun]] = {}
    for run in runs:
        groups.setdefault((run.env, run.env_arguments, run.curves[:1]), []).append(run)
    return list(groups.values())


def of_training(runs: list[TrainingRun]) -> list[Drawing]:
    name = "-".join(["training", runs[0].env.rpartition("/")[2], *{r.method: 0 for r in runs}])
    return [Drawing(name, "Training", partial(plot_training, runs=runs))] if runs[0].curves else []


def recordings(records: Iterable[Record], others: Iterable[Trajectories]) -> list[Trajectories]:
    kept = (getattr(record, "trajectories", None) for record in records)
    return list(dict.fromkeys([*(steps for steps in kept if steps is not None), *others]))


def of_behaviour(recorded: Trajectories) -> list[Drawing]:
    """There are none unless its family says where the agent is."""
    if not hasattr(dynamics_of(recorded), "positions"):
        return []
    places, about = Places.of(recorded), recorded.metadata
    name, stages = f"{about.get('suite')}-{about.get('agent')}", spread(places.stages())

    def paths(*axes: Axes) -> None:
        for task, ax in enumerate(axes):
            plot_paths(ax, recorded, task, legend=ax is axes[-1])
            ax.set_title(f"task {task}")
        limits = np.array([[ax.get_xlim(), ax.get_ylim()] for ax in axes])  # (panels, axis, end)
        low, high = limits.min(axis=(0, 2)), limits.max(axis=(0, 2))
        x, y = (low + high)[:, None] / 2 + np.array([-0.5, 0.5]) * (high - low).max()
        for ax in axes:
            ax.set(xlim=x, ylim=y)
            ax.label_outer()

    def visits(*axes: Axes) -> None:
        for ax, (stage, episodes) in zip(axes, stages.items(), strict=True):
            plot_visits(ax, recorded, 0, episodes, legend=ax is axes[-1])
            ax.set_title(stage)

    def panels(kind: str, title: str, draw: Callable[..., None], count: int) -> Drawing:
        return Drawing(f"{name}-{kind}", title, draw, (_PANEL_INCHES * count, _PANEL_INCHES), count)

    charts = [panels("paths", "Paths", paths, min(_TASKS_SHOWN, len(recorded.rewards)))]
    return charts + [panels("visits", "Visits on task 0", visits, len(stages))] * bool(places.grid)
