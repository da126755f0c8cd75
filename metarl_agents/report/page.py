"""The report: one HTML page that needs no other file, no network and no scripts."""

import base64
import os
from collections.abc import Iterable
from typing import Any

from metarl_agents.report import drawings, style
from metarl_agents.report.cells import cells, count
from metarl_agents.report.drawings import Drawing
from metarl_agents.report.labels import printable
from metarl_agents.report.tables import Table, tables
from metarl_agents.report.training import TrainingRun, training_methods
from metarl_agents.results.records import Record, as_list
from metarl_agents.results.trajectories import Trajectories

_KINDS = {
    "trial": "Whole trial",
    "adaptation": "After adaptation",
    "game": "Game",
    "riddle": "Switch riddle",
}
_CHART_INCHES = (5.6, 3.4)


def html_report(
    results: Record | Iterable[Record],
    runs: Iterable[Any] = (),
    *,
    title: str = "Benchmark report",
    against: str | None = None,
    trajectories: Iterable[Trajectories] = (),
) -> str:
    """The page's text: tables, intervals, curves, and the published figures beside them.

    Args:
        results: Of `evaluate` or `load_results`. It may be empty if there are `runs`.
        runs: Trained agents, or `figures.training_runs(folder)`, for their training curves.
        title: The page's heading.
        against: The agent that the others are compared with. By default the best.
        trajectories: To draw, besides those that `results` hold.
    """
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import

    trained, recorded = _training_runs(runs), list(trajectories)
    records = [] if (trained or recorded) and not results else as_list(results)
    suites = tables(records, against) if records else []
    colour = drawings.table_colours(suites)
    environment = Environment(
        loader=PackageLoader("metarl_agents.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    behaviours = map(_behaviour, drawings.recordings(records, recorded))
    return environment.get_template("report.html").render(
        title=title,
        sections=[_section(table, colour) for table in suites],
        behaviours=[section for section in behaviours if section["charts"]],
        trainings=[_training(group) for group in drawings.training_groups(trained)],
        versions=sorted({f"{k} {v}" for record in records for k, v in record.versions.items()}),
    )


def _training_runs(runs: Any) -> list[TrainingRun]:
    listed = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    for path in (run for run in listed if isinstance(run, str | os.PathLike)):
        raise TypeError(
            f"html_report's second argument is training runs, got the text {os.fspath(path)!r}."
            " For a run folder give metarl_agents.figures.training_runs(folder), and for a heading"
            " title=; to keep the page, write the text that is returned to a file"
        )
    return [TrainingRun.of(run) for run in listed]


def _chart(drawing: Drawing, *, own_legend: bool = False) -> dict[str, Any]:
    """Unless the picture has its own legend the page sets one, as text that can be searched."""
    lines: dict[str, Any] = {}
    if own_legend:
        svg = style.picture(drawing.draw, "svg", drawing.size, drawing.panels)
    else:
        draw = drawing.draw
        svg = style.picture(lambda ax: lines.update(draw(ax, legend=False)), "svg", _CHART_INCHES)
    strokes = {"-": "solid", ":": "dotted"}
    return {
        "title": drawing.title,
        "uri": f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}",
        "legend": [
            (label, line.get_color(), strokes.get(line.get_linestyle(), "dashed"))
            for label, line in lines.items()
        ],
    }


def _section(table: Table, colours: dict[str, str]) -> dict[str, Any]:
    return {
        "kind": _KINDS[table.first.kind],
        "cells": cells(table),
        "scores": _chart(drawings.of_scores(table, colours, width=8), own_legend=True),
        "charts": [_chart(drawing) for drawing in drawings.of_curves(table, colours)],
    }


def _behaviour(recorded: Trajectories) -> dict[str, Any]:
    return {
        "title": f"{recorded.metadata.get('agent')} on {recorded.metadata.get('suite')}",
        "charts": [_chart(drawing, own_legend=True) for drawing in drawings.of_behaviour(recorded)],
    }


def _training(runs: list[TrainingRun]) -> dict[str, Any]:
    methods = training_methods(runs)
    rows = [
        {
            "run": run.name,
            "method": method.label if len(methods) > 1 else "",
            "seed": str(run.settings.get("seed", "")),
            "iterations": f"{run.last('iteration') or 0:,}",
            "env steps": count(run.last("env_steps")) if run.counts("env_steps") else "",
            **{k.replace("_", " "): f"{v:.4g}" for k, v in run.summary.items() if v is not None},
        }
        for method in methods
        for run in method.runs
    ]
    keys = dict.fromkeys(key for row in rows for key in row)
    header = [key for key in keys if any(row.get(key) for row in rows)]
    return {
        "title": f"{', '.join(dict.fromkeys(run.method for run in runs))} on {runs[0].env}",
        "arguments": runs[0].env_arguments,
        "header": header,
        "rows": [[row.get(key, "") for key in header] for row in rows],
        "notes": [f"{m.label} also has {m.left_out}." for m in methods if m.left_out],
        "charts": [_chart(drawing) for drawing in drawings.of_training(runs)],
    }
