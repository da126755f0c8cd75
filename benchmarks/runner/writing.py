"""The manual's tables and figures, written between markers from the stored runs.

    <!--=teams.results-->…<!--/-->                a table, or what a function there returns
    <!--=speed.ratio:.1f-->…<!--/-->              the same, with a format for a number
    <!--=mdp-10-v0/rl2-->…<!--/-->                the mean of a row's seeds
    <!--=mdp-10-v0/rl2/cpu_seconds:.0f-->…<!--/-->    that of another of its values

Markdown reads a line that starts with a comment as HTML, so a figure in prose may not start one.
"""

import re
from functools import cache
from pathlib import Path
from statistics import fmean

from benchmarks.runner.columns import NOT_RUN, number
from benchmarks.runner.rows import Row, declared, find_tables
from metarl_envs.checks import one_of
from metarl_envs.files import blaming

ROOT = Path(__file__).parents[2]
_START, _END = "<!--=", "<!--/-->"
_MARKED = re.compile(rf"{_START}(\S+?)-->(?:(?!{_START}).)*?{_END}", re.DOTALL)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@cache
def _rows() -> dict[str, Row]:
    """Of rows that share a name, the one with the most seeds."""
    rows = [row for table in find_tables().values() for row in table.all_rows()]
    return {row.name: row for row in sorted(rows, key=lambda row: len(row.seeds))}


def figure(marker: str) -> str:
    name, _, form = marker.partition(":")
    if "/" in name:
        problem, agent, *key = name.split("/")
        values = _rows()[one_of("row", f"{problem}/{agent}", _rows())].values(*key)
        return number(fmean(values), form) if values else NOT_RUN
    module, _, attribute = name.partition(".")
    names = declared(module)
    value = names[one_of(f"table or function of {module}", attribute, names)]()
    return value if isinstance(value, str) else number(value, form)


def rewritten(page: Path) -> str:
    text = page.read_text(encoding="utf-8")

    def fill(match: re.Match[str]) -> str:
        if "\n" in (content := figure(match[1])):
            content = f"\n\n{content}\n\n"
        elif not text[: match.start()].rpartition("\n")[2].strip(" -*"):
            raise ValueError(f"{match[1]} starts a line, so Markdown would read that as HTML")
        return f"{_START}{match[1]}-->{content}{_END}"

    with blaming(page):
        new, count = _MARKED.subn(fill, text)
        if not count == text.count(_START) == text.count(_END):
            raise ValueError(f"each {_START}NAME--> needs its own {_END}")
    return new
