"""What a table is declared with: problems, rows of runs on them, and columns."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from metarl_agents.benchmark import Record, Suite
from metarl_agents.benchmark.agents import BUILT_IN
from metarl_agents.benchmark.suites import find_suite
from metarl_agents.results.stored import FOLDER, StoredRun, read_stored
from metarl_envs.checks import one_of

TUNING_SEEDS = 100
"""Seeds from this one up are scored on validation tasks."""


@dataclass(frozen=True)
class Problem:
    """A suite, built in or not. Agents train on its training env."""

    suite: Any
    _: KW_ONLY
    score: str = "mean"
    """The stored score that columns show by default."""
    floor: float | None = None
    best: float | None = None
    """The scores whose shares are 0 and 1. By default, the result's `random` and `optimal`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What every learner must be told, such as the channel. They are no part of a run's name."""
    extra: Callable[[Any, Suite], Mapping[str, Any]] | None = None
    """Further scores of a trained agent, as numbers or `Estimate`s."""
    needs: tuple[str, ...] = ()
    """Modules, and environment variables as "$NAME". Without them it is passed over."""

    def __post_init__(self) -> None:
        vars(self).update(suite=find_suite(self.suite))

    def lacks(self) -> list[str]:
        return [
            need
            for need in self.needs
            if not (os.environ.get(need[1:]) if need.startswith("$") else find_spec(need))
        ]


@dataclass(frozen=True)
class Row:
    """One agent on one problem. Rows that agree in suite, agent and settings share their runs."""

    problem: Any
    """A `Problem`, a suite, or a suite's name."""
    agent: Any
    """The name of an algorithm or a baseline, or an algorithm's class."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    seeds: Iterable[int] = (0,)
    text: Mapping[str, Any] = field(default_factory=dict)
    """Cells that are not measured, by heading: a description, a paper's figure."""
    beside: Mapping[str, "Row"] = field(default_factory=dict)
    """Controls and baselines, which are run with it, for the columns `of` and `gain`."""
    folder: Path = FOLDER

    def __post_init__(self) -> None:
        problem = self.problem if isinstance(self.problem, Problem) else Problem(self.problem)
        vars(self).update(problem=problem, seeds=tuple(self.seeds))

    @property
    def trains(self) -> bool:
        return self.agent not in BUILT_IN

    @property
    def label(self) -> str:
        settings = (f"{key}={_word(value)}" for key, value in sorted(self.settings.items()))
        return ",".join([_word(self.agent), *settings])

    @property
    def name(self) -> str:
        return f"{self.problem.suite.name}/{self.label}"

    def path(self, seed: int) -> Path:
        return self.folder / f"{self.name}.{seed}.json"

    def runs(self) -> dict[int, StoredRun]:
        """Those of its seeds that are stored."""
        paths = {seed: self.path(seed) for seed in self.seeds}
        return {seed: _read(p, p.stat().st_mtime_ns) for seed, p in paths.items() if p.exists()}

    def results(self) -> list[Record]:
        """Ready to pool. Their own settings may hold checksums of the tables' code."""
        method = {"row": self.label}
        return [replace(run.result, settings=method) for run in self.runs().values()]

    def value(self, run: StoredRun, key: str | None = None) -> float | None:
        """A stored score, or "share", "half_width", "env_steps", "iterations" or "cpu_seconds"."""
        problem = self.problem
        if key == "share":
            floor = run.result.random if problem.floor is None else problem.floor
            best = run.result.optimal if problem.best is None else problem.best
            return None if best is None else (self.value(run) - floor) / (best - floor)
        if key == "half_width":
            return run.half_widths.get(problem.score)
        if key in ("env_steps", "iterations", "cpu_seconds"):
            return getattr(run, key)
        return run.scores.get(key or problem.score)

    def values(self, key: str | None = None) -> list[float]:
        values = (self.value(run, key) for run in self.runs().values())
        return [value for value in values if value is not None]


@cache
def _read(path: Path, modified: int) -> StoredRun:
    return read_stored(path)


def _word(value: Any) -> str:
    """For a file's name. A class or a function goes by its own name."""
    return re.sub(r"[^\w.+-]+", "_", str(getattr(value, "__name__", value))).strip("_")


Column = Callable[[Row], str]


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    columns: Mapping[str, Column | None]
    """By heading. A row's `text` under that heading comes first; None has only that."""
    footer: Callable[[Sequence[Row]], Mapping[str, str]] | None = None
    """A last line, by heading."""

    def all_rows(self) -> Iterator[Row]:
        for row in self.rows:
            yield from (row, *row.beside.values())

    def __call__(self) -> str:
        lines = [
            {key: column(row) for key, column in self.columns.items() if column} | dict(row.text)
            for row in self.rows
        ]
        lines += [self.footer(self.rows)] if self.footer else []
        cells = ([line.get(key, "") for key in self.columns] for line in lines)
        return markdown(list(self.columns), cells)


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = header, ["---"] * len(header), *rows
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def declared(name: str) -> dict[str, Any]:
    """The public names of a module of benchmarks/tables."""
    module = import_module(f"benchmarks.tables.{one_of('module of tables', name, modules())}")
    return {key: value for key, value in vars(module).items() if not key.startswith("_")}


def modules() -> list[str]:
    return sorted(path.stem for path in (Path(__file__).parents[1] / "tables").glob("[!_]*.py"))


def find_tables(names: Iterable[str] = ()) -> dict[str, Table]:
    """Each name is MODULE or MODULE.TABLE. With none, all tables."""
    found = {}
    for name in names or modules():
        module, _, wanted = name.partition(".")
        tables = {key: value for key, value in declared(module).items() if isinstance(value, Table)}
        for key in [one_of(f"table of {module}", wanted, tables)] if wanted else tables:
            found[f"{module}.{key}"] = tables[key]
    return found
