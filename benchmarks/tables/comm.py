"""RIAL and DIAL on every game."""

from collections.abc import Iterable, Iterator
from typing import Any

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Problem, Row, Table
from benchmarks.tables import comm_games, teams
from metarl_agents.benchmark import GameSuite, RiddleSuite
from metarl_envs import SwitchRules

TEAMS = ("rial", "dial")


def both(problems: Iterable[Any], seeds: int, **settings: Any) -> Iterator[Row]:
    for problem in problems:
        for team in TEAMS:
            yield Row(problem, team, settings, seeds=range(seeds))


def riddles(suites: Iterable[Any], seeds: int, **settings: Any) -> Iterator[Row]:
    for suite in suites:
        beside = {"last-day": Row(suite, "last-day")}
        for team in TEAMS:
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
DAYS = [
    RiddleSuite(f"switch-3-days-{days}", SwitchRules(num_agents=3, max_cycles=days))
    for days in (3, 4, 5, 7, 8, 9)
]
NEW = [
    Problem(GameSuite(name.replace("_", "-"), getattr(comm_games, name), optimal=1), floor=0)
    for name in ("larger_card", "chain", "corridor", "census", "spectrum")
]
THREE_AND_FOUR = ("switch-3-v0", "switch-4-v0")
DIGITS = columns("greedy_return", **{"held out": c.each("mean")})

lewis = Table(
    [*both(["lewis-8-v0", "lewis-16-v0", "lewis-8-bits-v0"], 10)], columns("share_of_optimum")
)
riddle = Table([*riddles(["switch-3-v0"], 10), *riddles(["switch-4-v0"], 5)], RIDDLE)
larger = Table([*riddles(["switch-5-v0", "switch-6-v0"], 1)], RIDDLE)
days = Table([*riddles(DAYS, 3)], RIDDLE)
search = Table([*riddles(THREE_AND_FOUR, 5, preset="search")], RIDDLE)
reference = Table([*riddles(THREE_AND_FOUR, 3, preset="reference")], RIDDLE)
new = Table([*both(NEW, 3)], columns("mean"))
mpe = Table([*both([teams.SPEAKER_LISTENER, teams.SIMPLE_REFERENCE], 3)], columns("mean"))
digits = Table([*both([teams.COLOUR_DIGIT, teams.MULTI_STEP], 3)], DIGITS)
mnist = Table([*both([teams.COLOUR_MNIST, teams.MULTI_STEP_MNIST], 3)], DIGITS)
