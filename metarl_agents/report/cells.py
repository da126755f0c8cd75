"""A table in words and digits, the same for the terminal, Markdown, LaTeX and the HTML page."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from statistics import median

from metarl_agents.report.labels import printable
from metarl_agents.report.published import Figure
from metarl_agents.report.tables import Row, Table
from metarl_agents.results.records import NOT_HELD_OUT
from metarl_envs.intervals import Estimate

_LARGEST_DENOMINATOR = 10**9
"""Past it a fraction is that of a float, and says no more than the mean."""


@dataclass(frozen=True)
class Cells:
    """Unescaped text. The first column holds names; `others` are published methods."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    others: list[list[str]]
    notes: list[str]


def cells(table: Table) -> Cells:
    """A column that is empty in every row is left out."""
    digits = _decimals(table)
    ours = [_ours(table, row, digits) for row in table.rows]
    theirs = [_theirs(table, figure) for figure in table.others]
    header = [key for key in ours[0] if any(row.get(key) for row in ours + theirs)]
    rows, others = (
        [[printable(row.get(key, "")) for key in header] for row in rows] for rows in (ours, theirs)
    )
    notes = dict.fromkeys([*_on_tasks(table, digits), *_on_agents(table), *_on_papers(table)])
    title, caption = printable(table.first.suite), printable(table.first.description)
    return Cells(title, caption, [*map(printable, header)], rows, others, [*map(printable, notes)])


def count(number: int | None) -> str:
    """To three digits, as 950, 12.5k or 3M."""
    if number is None:
        return ""
    rounded = float(f"{number:.3g}")
    thousands = min(3, (len(f"{rounded:.0f}") - 1) // 3)
    return f"{rounded / 1000**thousands:g}{('', 'k', 'M', 'G')[thousands]}"


def _decimals(table: Table) -> int:
    """Enough for two digits of a typical interval."""
    widths = [row.mean.half_width for row in table.rows if row.mean.half_width > 1e-12]
    if not widths:
        return 6 if table.first.of_team else 2
    return min(12, max(1, 1 - math.floor(math.log10(median(widths)))))


def _number(value: float, digits: int, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}" if math.isfinite(value) else "n/a"


def _estimate(estimate: Estimate | None, digits: int, sign: str = "") -> str:
    if estimate is None:
        return ""
    text = _number(estimate.mean, digits, sign)
    return (
        f"{text} ± {_number(estimate.half_width, digits)}" if estimate.half_width > 1e-12 else text
    )


def _updates(table: Table, curve: list[float], mean: str, digits: int) -> dict[str, str]:
    """The scored column, and on an adaptation suite those for other numbers of updates."""
    scored = {table.first.measure: mean}
    if table.first.kind != "adaptation" or not curve:
        return scored
    later = {f"after {k}": _number(value, digits) for k, value in enumerate(curve) if k > 1}
    return {"before": _number(curve[0], digits), **scored, **later}


def _ours(table: Table, row: Row, digits: int) -> dict[str, str]:
    measures = dict.fromkeys(name for other in table.rows for name in other.measures)
    return {
        "agent": row.name,
        "runs": str(row.runs) if any(other.runs > 1 for other in table.rows) else "",
        "env steps": count(row.env_steps),
        "prior": "shifted" if row.first.shift else "",
        "sees the task": "yes" if row.sees_task else "",
        **_updates(table, row.curve.tolist(), _estimate(row.mean, digits), digits),
        "IQM": _estimate(row.interquartile_mean, digits),
        "exactly": "" if row.exact is None else _fraction(row.exact, table.first.outcomes),
        "score": "" if row.score is None else _number(row.score.mean, 3),
        "regret": "" if row.regret is None else _number(row.regret.mean, digits),
        f"vs {table.reference}": _estimate(row.difference, digits, "+"),
        **{name: _estimate(row.measures.get(name), 2) for name in measures},
        "published": "" if row.published is None else str(row.published.mean),
    }


def _theirs(table: Table, figure: Figure) -> dict[str, str]:
    if figure.mean is not None:
        return {"agent": figure.label, **_updates(table, [*figure.curve], str(figure.mean), 2)}
    if table.first.random == 0:  # the score is then the share of the optimum, as papers give it
        return {"agent": figure.label, "score": f"{figure.share:.2f}"}
    return {"agent": figure.label, table.first.measure: f"{table.value(figure):.2f}"}


def _fraction(value: Fraction, outcomes: int | None) -> str:
    if outcomes and (value * outcomes).denominator == 1:
        return f"{value * outcomes}/{outcomes}"
    return str(value) if value.denominator <= _LARGEST_DENOMINATOR else ""


def _on_tasks(table: Table, digits: int) -> Iterator[str]:
    first = table.first
    if not first.of_team:
        tasks = f"{first.num_tasks:,}"
        if first.num_tasks < (first.suite_size or 0):
            tasks = f"Only the first {tasks} of {first.suite_size:,}"
        paired = "; differences are paired by task" if table.reference else ""
        yield f"{tasks} {first.split} tasks; 95% intervals{paired}."
    elif games := [row.first.num_tasks for row in table.rows if row.first.exact is None]:
        played = " to ".join(f"{number:,}" for number in sorted({min(games), max(games)}))
        yield f"A team that is not scored exactly plays {played} sampled games; 95% intervals."
    if first.held_out is False:
        yield NOT_HELD_OUT
    if first.lower_is_better:
        yield f"Lower is better for {first.measure}."
    uniform = _estimate(table.uniform, digits)
    if first.optimal is None or first.score is None:
        yield "No optimum is known, so there is no score or regret."
        if all(row.first.agent != "random" for row in table.rows):
            yield f"Uniform play gets {uniform}."
    elif math.isnan(first.score):
        yield f"The score is undefined: uniform play ({uniform}) is as good as the optimum."
    elif first.kind == "riddle":
        yield f"Score: the reward over the oracle's, {_number(first.optimal, digits)}."
    else:
        whose, optimal = "the" if first.of_team else "each task's", _number(first.optimal, digits)
        yield f"Score: 0 is uniform play ({uniform}), 1 is {whose} optimum ({optimal})."
    yield from (note for row in table.rows for note in row.first.notes)


def _on_agents(table: Table) -> Iterator[str]:
    if any(row.runs > 1 for row in table.rows):
        yield "Several runs: mean and interquartile mean (IQM), with intervals over runs and tasks."
    shifted: dict[str, list[str]] = {}
    for row in table.rows:
        if row.first.shift:
            shifted.setdefault(row.first.shift, []).append(row.name)
        if len(row.records) > row.runs:
            yield f"{row.name}: a run that was scored with several seeds counts once, by its mean."
        if row.left_out:
            yield f"{row.name} also has {row.left_out}."
    for shift, names in shifted.items():
        yield f"Shifted prior of {', '.join(names)}: {shift.rstrip('.')}."


def _on_papers(table: Table) -> Iterator[str]:
    if alike := sorted({figure.source for figure in table.figures if not figure.unlike}):
        yield f"Published, like for like but on other samples: {'; '.join(alike)}."
    for source, unlike in sorted({(f.source, f.unlike) for f in table.figures if f.unlike}):
        yield f"Published, not like for like ({unlike}): {source}."
