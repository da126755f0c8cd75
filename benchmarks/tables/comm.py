"""RIAL and DIAL."""

from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Row, Table
from benchmarks.tables import teams

TEAMS = ("rial", "dial")


def both(problems: Iterable[Any], seeds: int, **settings: Any) -> Iterator[Row]:
    for problem in problems:
        for team in TEAMS:
            yield Row(problem, team, settings, seeds=range(seeds))


def riddles(
    suites: Iterable[Any], seeds: int, kinds: Iterable[str] = TEAMS, **settings: Any
) -> Iterator[Row]:
    for suite in suites:
        beside = {"last-day": Row(suite, "last-day")}
        for team in kinds:
            yield Row(suite, team, settings, seeds=range(seeds), beside=beside)


def paper(row: Row) -> str:
    return c.published(row.agent.upper())(row)


def columns(key: str, **more: Any) -> dict[str, Any]:
    return {
        "game": c.problem,
        "team": c.agent,
        "seeds from 0": c.each(key),
        **more,
        "scrambled return": c.mean("scrambled_return", ".2f"),
        "env steps": c.env_steps,
        "most CPU s": c.cpu_seconds,
    }


RIDDLE = columns(
    "share",
    **{
        "the paper": paper,
        "`last-day`": c.of("last-day", c.mean("share")),
        "reward over `last-day`": c.gain("last-day"),
    },
)

lewis = Table(
    [*both(["lewis-8-v0"], 10), *both(["lewis-16-v0", "lewis-8-bits-v0"], 3)],
    columns("share_of_optimum"),
)
LONGER = [*riddles(["switch-5-v0", "switch-6-v0"], 3, ["dial"])]
riddle = Table([*riddles(["switch-3-v0"], 10), *riddles(["switch-4-v0"], 3), *LONGER], RIDDLE)
reference = Table([*riddles(["switch-3-v0"], 1, preset="reference")], RIDDLE)
hanabi = Table(
    [Row(teams.HANABI, "rial", seeds=range(3))],
    columns("mean", **{"best known silent": lambda row: c.number(row.problem.floor)}),
)
