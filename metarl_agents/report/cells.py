"""A table in words and digits, the same for the terminal, Markdown, LaTeX and the HTML page."""

import math
from dataclasses import dataclass
from fractions import Fraction
from statistics import median

from metarl_agents.benchmark.suites import SUITES, RiddleSuite, TrialSuite
from metarl_agents.report.published import Figure
from metarl_agents.report.tables import Row, Table
from metarl_agents.results.statistics import Estimate
from metarl_envs.families.tabular.bayes import bayes_optimal_value

MEASURES = {"trial": "total reward", "adaptation": "after 1 update", "riddle": "team reward"}
_BERNOULLI = "metarl/BernoulliBandit-v0"


@dataclass(frozen=True)
class Cells:
    """Unescaped text. The first column holds names; `others` are published methods."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    others: list[list[str]]
    notes: list[str]


def printable(text: str) -> str:
    """With line breaks and terminal escapes spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def cells(table: Table) -> Cells:
    """A column that is empty in every row is left out."""
    digits = _decimals(table)
    ours = [_ours(table, row, digits) for row in table.rows]
    theirs = [_theirs(table, figure, digits) for figure in table.others]
    header = [key for key in ours[0] if any(row.get(key) for row in ours + theirs)]
    rows, others = (
        [[printable(row.get(key, "")) for key in header] for row in rows] for rows in (ours, theirs)
    )
    first, notes = table.first, [printable(note) for note in _notes(table, digits)]
    header = [printable(key) for key in header]
    return Cells(printable(first.suite), printable(first.description), header, rows, others, notes)


def _decimals(table: Table) -> int:
    """Enough for two digits of a typical interval."""
    widths = [row.mean.half_width for row in table.rows if row.mean.half_width > 1e-12]
    if not widths:
        return 6 if table.first.protocol == "riddle" else 2
    return min(12, max(1, 1 - math.floor(math.log10(median(widths)))))


def _number(value: float, digits: int, sign: str = "") -> str:
    return f"{value:{sign}z.{digits}f}" if math.isfinite(value) else "n/a"


def _estimate(estimate: Estimate | None, digits: int, sign: str = "", *, ends: bool = False) -> str:
    """With `ends`, the interval as [low, high]: a bootstrap's is not symmetric."""
    if estimate is None:
        return ""
    text = _number(estimate.mean, digits, sign)
    if not estimate.half_width > 0:
        return text
    if ends:
        return f"{text} [{', '.join(_number(end, digits) for end in estimate.ci95)}]"
    return f"{text} ± {_number(estimate.half_width, digits)}"


def _updates(table: Table, curve: list[float], mean: str, digits: int) -> dict[str, str]:
    """The scored column, and on an adaptation suite those for other numbers of updates."""
    scored = {MEASURES[table.first.protocol]: mean}
    if table.first.protocol != "adaptation" or not curve:
        return scored
    later = {f"after {k}": _number(value, digits) for k, value in enumerate(curve) if k > 1}
    return {"before": _number(curve[0], digits), **scored, **later}


def _ours(table: Table, row: Row, digits: int) -> dict[str, str]:
    several = row.runs > 1
    pooled = several or any(r.runs > 1 and r.name == table.reference for r in table.rows)
    figure = row.published
    return {
        "agent": row.name,
        "runs": str(row.runs) if any(each.runs > 1 for each in table.rows) else "",
        **_updates(table, row.curve.tolist(), _estimate(row.mean, digits, ends=several), digits),
        "IQM": _estimate(row.interquartile_mean, digits, ends=True),
        "exactly": "" if row.exact is None else _fraction(table, row.exact),
        "score": _number(row.score.mean, 3),
        "regret": _number(row.regret.mean, digits),
        f"vs {table.reference}": _estimate(row.difference, digits, "+", ends=pooled),
        "published": "" if figure is None else str(figure.mean),
    }


def _theirs(table: Table, figure: Figure, digits: int) -> dict[str, str]:
    name = {"agent": f"{figure.method} (published)"}
    if figure.mean is None:
        return {**name, "score": f"{figure.score:.2f}"}
    return {**name, **_updates(table, list(figure.curve), str(figure.mean), 2)}


def _fraction(table: Table, value: Fraction) -> str:
    """Over the number of visit sequences, where that is known."""
    suite = SUITES.get(table.first.suite)
    if not isinstance(suite, RiddleSuite):
        return str(value)
    sequences = suite.rules.num_agents**suite.rules.days
    return f"{value * sequences}/{sequences}"


def _notes(table: Table, digits: int) -> list[str]:
    first, suite = table.first, SUITES.get(table.first.suite)
    optimal = _number(first.optimal, digits)
    if first.protocol == "riddle":
        notes = [f"Score: the reward over the oracle's, {optimal}."]
        if any(row.exact is None and row.runs == 1 for row in table.rows):
            notes.append("A team that is not deterministic plays sampled games; 95% intervals.")
    else:
        tasks = f"{first.num_tasks:,}"
        if suite is not None and first.num_tasks < suite.num_tasks:
            tasks = f"Only the first {tasks} of {suite.num_tasks:,}"
        notes = [
            f"{tasks} {first.split} tasks; 95% intervals"
            + ("; differences are paired by task." if table.reference else "."),
            f"Score: 0 is uniform play ({_number(first.random, digits)}), 1 is each task's optimum"
            f" ({optimal}).",
        ]
    if isinstance(suite, TrialSuite) and suite.env_id == _BERNOULLI and suite.episodes <= 10:
        limit = bayes_optimal_value(suite.env_args["num_arms"], suite.episodes)
        notes.append(f"The Bayes-optimal value, the limit without the task, is {limit:.4f}.")
    if any(row.runs > 1 for row in table.rows):
        notes.append("Several runs: mean and interquartile mean (IQM), with bootstrap intervals.")
    figures = [*(row.published for row in table.rows if row.published), *table.others]
    if sources := sorted({figure.source for figure in figures}):
        notes.append(f"Published: {'; '.join(sources)}.")
    return notes
