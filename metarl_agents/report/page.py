"""The report: one HTML page that needs no other file, no network and no scripts."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from metarl_agents.report.cells import cells, printable
from metarl_agents.report.curves import (
    TrainingRun,
    colours,
    result_charts,
    training_chart,
    variants,
)
from metarl_agents.report.tables import Table, tables
from metarl_agents.results.records import Record, as_list

_KINDS = {
    "trial": "Whole trial",
    "adaptation": "After adaptation",
    "riddle": "Switch riddle",
}


def html_report(
    results: Record | Iterable[Record],
    runs: Sequence[TrainingRun] = (),
    *,
    title: str = "Benchmark report",
    against: str | None = None,
) -> str:
    """Tables, intervals, learning and regret curves, and the published figures beside them."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # slow to import

    records = [] if runs and not results else as_list(results)
    found = tables(records, against) if records else []
    colour = colours([[row.name for row in table.rows] for table in found])
    groups: dict[object, list[TrainingRun]] = {}
    for run in runs:
        groups.setdefault((run.algorithm, run.env, run.env_arguments), []).append(run)
    environment = Environment(
        loader=PackageLoader("metarl_agents.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        title=title,
        overviews=_overviews(found),
        sections=[_section(table, colour) for table in found],
        trainings=[_training(group) for group in groups.values()],
        versions=sorted({f"{k} {v}" for record in records for k, v in record.versions.items()}),
    )


def _overviews(found: list[Table]) -> list[dict[str, Any]]:
    """A matrix of scores for suites of one kind that the same agents played."""
    families: dict[tuple[str, str], dict[int, Table]] = {}
    for index, table in enumerate(found):
        first = table.first
        key = first.protocol, first.env_id if first.protocol == "trial" else ""
        families.setdefault(key, {})[index] = table
    return [
        {
            "title": f"{_KINDS[protocol]}{env_id and ', '}{env_id}",
            "columns": {index: table.first.suite for index, table in family.items()},
            "rows": _matrix(list(family.values())),
        }
        for (protocol, env_id), family in families.items()
        if len(family) > 1
    ]


def _matrix(family: list[Table]) -> dict[str, list[tuple[float, bool] | None]]:
    """For each agent and table: its score, and whether that is the best."""
    scores = [
        {
            r.name: r.score.mean
            for r in table.rows
            if r.name != "oracle" and not math.isnan(r.score.mean)
        }
        for table in family
    ]
    return {
        name: [
            (column[name], column[name] == max(column.values())) if name in column else None
            for column in scores
        ]
        for name in dict.fromkeys(name for column in scores for name in column)
    }


def _section(table: Table, colour: dict[str, str]) -> dict[str, Any]:
    """Each row also gets a mark on an axis from uniform play to the optimum, in percent."""
    first = table.first
    ends = [end for row in table.rows for end in (row.mean.mean, *row.mean.ci95)]
    marked = [*(row.published for row in table.rows if row.published), *table.others]
    values = [first.random, first.optimal, *ends, *map(table.value, marked)]
    low, high = (pick(v for v in values if math.isfinite(v)) for pick in (min, max))

    def place(value: float) -> float:
        return round(100 * (value - low) / (high - low), 2) if high > low else 0.0

    marks = [
        {
            "colour": colour[row.name],
            "at": place(row.mean.mean),
            "interval": [place(end) for end in row.mean.ci95] if row.mean.half_width > 0 else None,
            "published": place(table.value(row.published)) if row.published else None,
        }
        for row in table.rows
    ]
    text = cells(table)
    return {
        "kind": _KINDS[first.protocol],
        "floor": "never telling" if first.protocol == "riddle" else "uniform",
        "cells": text,
        "rows": list(zip(text.rows, marks, strict=True)),
        "others": [
            (c, place(table.value(f))) for c, f in zip(text.others, table.others, strict=True)
        ],
        "zero": place(first.random),
        "one": place(first.optimal),
        "charts": result_charts(table, colour),
    }


def _training(runs: list[TrainingRun]) -> dict[str, Any]:
    keys = list(dict.fromkeys(key for run in runs for key in run.summary))
    rows = [
        [
            run.name,
            *([variant] if variant else []),
            str(run.settings.get("seed", "")),
            f"{run.iterations:,}",
            *("" if (value := run.summary.get(key)) is None else f"{value:.4g}" for key in keys),
        ]
        for run, variant in zip(runs, variants(runs), strict=True)
    ]
    settings = ["settings"] if any(variants(runs)) else []
    return {
        "title": f"{runs[0].algorithm.upper()} on {runs[0].env}",
        "arguments": runs[0].env_arguments,
        "header": ["run", *settings, "seed", "iterations", *(k.replace("_", " ") for k in keys)],
        "rows": rows,
        "chart": training_chart(runs),
    }
