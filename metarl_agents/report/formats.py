"""Results as text for a terminal, a program, a spreadsheet or a paper. Names stay text in each."""

import csv
import html
import io
import json
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, get_args

from metarl_agents.report.cells import Cells, cells
from metarl_agents.report.labels import printable
from metarl_agents.report.tables import Row, Table, tables
from metarl_agents.results.records import Record, as_list
from metarl_agents.results.storage import dumps
from metarl_envs.checks import one_of
from metarl_envs.intervals import Estimate

Format = Literal["table", "json", "csv", "markdown", "latex"]


def render(
    results: Record | Iterable[Record], format: Format = "table", against: str | None = None
) -> str:
    """One table for each suite. Differences are from `against`, or else from the best agent."""
    if one_of("format", format, get_args(Format)) == "json":
        return dumps(as_list(results))
    suites = tables(results, against)
    if format == "csv":
        return _csv(suites)
    return "\n".join(_LAYOUTS[format](cells(table)) for table in suites)


def _terminal(table: Cells) -> str:
    from rich.cells import cell_len  # counts a wide character twice

    header, *rows = (  # our own signs in ASCII, for any console
        [name.replace("RL²", "RL2").replace("RL³", "RL3"), *(c.replace("±", "+/-") for c in rest)]
        for name, *rest in (table.header, *table.rows, *table.others)
    )
    widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip()

    lines = [line(header), line(["-" * width for width in widths]), *map(line, rows)]
    notes = [
        textwrap.fill(note.replace("±", "+/-"), max(80, len(lines[0]))) for note in table.notes
    ]
    return "\n".join([f"{table.title}: {table.caption}", "", *lines, "", *notes, ""])


def _markdown_text(text: str) -> str:
    return html.escape(re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", text), quote=False)


def _markdown(table: Cells) -> str:
    header, *rows = (
        f"| {' | '.join(map(_markdown_text, row))} |"
        for row in (table.header, *table.rows, *table.others)
    )
    rule = "|:--" + "|--:" * (len(table.header) - 1) + "|"
    title = f"**{_markdown_text(table.title)}**: {_markdown_text(table.caption)}"
    return "\n".join([title, "", header, rule, *rows, "", *map(_markdown_text, table.notes), ""])


_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # \\ would read them as its own arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "²": r"$^2$",
    "³": r"$^3$",
}


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def _latex(table: Cells) -> str:
    def lines(rows: list[list[str]]) -> Iterator[str]:
        for name, *figures in rows:
            signed = (_latex_text(figure).replace("-", "$-$") for figure in figures)
            yield " & ".join([_latex_text(name), *signed]) + r" \\"

    caption = _latex_text(f"{table.title}: {table.caption}. {' '.join(table.notes)}")
    return "\n".join(
        [
            r"\begin{table} % needs \usepackage{booktabs}",
            r"\centering",
            f"\\caption{{{caption}}}",
            f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
            r"\toprule",
            " & ".join(map(_latex_text, table.header)) + r" \\",
            r"\midrule",
            *lines(table.rows),
            *([r"\midrule", *lines(table.others)] if table.others else []),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


_LAYOUTS: dict[str, Callable[[Cells], str]] = {
    "table": _terminal,
    "markdown": _markdown,
    "latex": _latex,
}


def check_one_column(kinds: Iterable[str]) -> None:
    """A CSV file has one `mean` column, which different kinds of score may not share."""
    if len(names := sorted(set(kinds))) > 1:
        raise ValueError(f"{' and '.join(names)} scores cannot share a CSV file; make one for each")


def _csv(suites: list[Table]) -> str:
    check_one_column(table.first.kind for table in suites)
    rows = [_csv_row(table, row) for table in suites for row in table.rows]
    text = io.StringIO()
    columns = list(dict.fromkeys(column for row in rows for column in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writerow({column: _csv_cell(column) for column in columns})
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _csv_row(table: Table, row: Row) -> dict[str, object]:
    def columns(name: str, estimate: Estimate | None) -> dict[str, object]:
        mean, (low, high) = estimate or (None, (None, None))
        return {name: mean, f"{name}_low": low, f"{name}_high": high}

    first, measures = table.first, [columns(*measure) for measure in row.measures.items()]
    cells = {
        "suite": first.suite,
        "agent": row.name,
        **columns("mean", row.mean),
        **columns("score", row.score),
        **columns("regret", row.regret),
        **columns("interquartile_mean", row.interquartile_mean),
        **columns("difference", row.difference),
        "against": table.reference,
        "optimal": first.optimal,
        "random": first.random,
        "published": row.published and row.published.mean,
        "runs": row.runs,
        "protocol": first.kind,
        "split": first.split,
        "num_tasks": None
        if first.kind == "riddle" or row.first.exact is not None
        else row.first.num_tasks,
        "measure": first.measure,
        "env_steps": row.env_steps,
        "trained_on": row.first.trained_on,
        "shift": row.first.shift,
        "settings": json.dumps(row.first.public_settings) if row.first.settings else None,
        **columns("random", table.uniform),
        "held_out": {True: "held out", False: "not held out", None: ""}[first.held_out],
        "lower_is_better": first.lower_is_better,
    }
    return cells | {
        key: value for some in measures for key, value in some.items() if key not in cells
    }


def _csv_cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return None if isinstance(value, float) and math.isnan(value) else value
