"""The usual columns. Any function from a `Row` to text is one too."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from benchmarks.runner.rows import Column, Row
from metarl_agents.benchmark import compare, over_seeds
from metarl_agents.report.cells import count
from metarl_agents.report.published import PUBLISHED

NOT_RUN = "not run"


def number(value: float | None, form: str = "") -> str:
    """By default with three decimals under 10, and else four digits. "k" gives 12.5k or 3M."""
    if value is None:
        return "n/a"
    if form == "k":
        return count(round(value))
    form = form or f".{max(0, 4 - len(f'{abs(value):.0f}'))}f"
    return format(value, form.replace(".", "z.")).replace("-", "−")


def problem(row: Row) -> str:
    return f"`{row.problem.suite.name}`"


def agent(row: Row) -> str:
    return f"`{row.label}`"


def each(key: str | None = None, form: str = "") -> Column:
    """A value for each seed, in order, with a dash for one that has not been run."""

    def cell(row: Row) -> str:
        if not (runs := row.runs()):
            return NOT_RUN
        return ", ".join(
            number(row.value(runs[seed], key), form) if seed in runs else "–" for seed in row.seeds
        )

    return cell


def over(summary: Callable[[list[float]], float], key: str | None = None, form: str = "") -> Column:
    """Such as the mean or the most, over the seeds that have been run."""
    return lambda row: number(summary(values), form) if (values := row.values(key)) else ""


def mean(key: str | None = None, form: str = "") -> Column:
    return over(fmean, key, form)


env_steps, cpu_seconds = mean("env_steps", "k"), over(max, "cpu_seconds", ".0f")


def pooled(form: str = "") -> Column:
    """The suite's mean, with its 95% interval over runs and tasks."""
    return lambda row: interval(over_seeds(r).mean, form) if (r := row.results()) else NOT_RUN


def of(other: str, column: Column) -> Column:
    """A column of the row that stands beside this one under that name."""
    return lambda row: column(row.beside[other]) if other in row.beside else ""


def gain(other: str, form: str = "+.3f") -> Column:
    """The suite's mean less that of a row beside it, paired by task, with its 95% interval."""

    def cell(row: Row) -> str:
        ours, theirs = row.results(), row.beside[other].results() if other in row.beside else []
        return interval(compare(ours, theirs), form) if ours and theirs else ""

    return cell


def published(method: str) -> Column:
    """The figure that `report.published` has for this method on the row's suite."""

    def cell(row: Row) -> str:
        figures = (f for f in PUBLISHED.get(row.problem.suite.name, ()) if f.method == method)
        return "".join(
            number(f.share if f.mean is None else f.mean, "g")
            + " (not like for like)" * bool(f.unlike)
            for f in figures
        )

    return cell


def interval(estimate: Any, form: str = "") -> str:
    text = number(estimate.mean, form)
    digits = len(text.partition(".")[2])
    return f"{text} ± {estimate.half_width:.{digits}f}" if estimate.half_width > 1e-12 else text


def mean_share(rows: Sequence[Row]) -> str:
    """Each row counts once, by the mean of its seeds."""
    shares = [fmean(values) for row in rows if (values := row.values("share"))]
    some = f" ({len(shares)} of {len(rows)} rows)" * (len(shares) < len(rows))
    return number(fmean(shares)) + some if shares else NOT_RUN


def share_footer(first: str, heading: str) -> Callable[[Sequence[Row]], Mapping[str, str]]:
    """The word "mean" under the heading `first`, and the mean share under `heading`."""
    return lambda rows: {first: "mean", heading: mean_share(rows)}
