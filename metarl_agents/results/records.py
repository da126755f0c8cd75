"""What an evaluation finds, and comparisons between findings."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from metarl_agents.results import statistics
from metarl_agents.results.statistics import Estimate, Floats
from metarl_agents.results.trajectories import Trajectories

Split = Literal["test", "validation", "train"]
Kind = Literal["trial", "adaptation", "game", "riddle"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """One agent's figures on one suite: all that a results file keeps."""

    agent: str
    suite: str
    mean: float
    ci95: tuple[float, float]
    score: float | None
    """Random 0, optimal 1. None without an optimum; NaN where random play is optimal."""
    optimal: float | None
    """The mean of each task's own optimum, where the env states it."""
    random: float = field(repr=False)
    """The mean under uniform actions. In the riddle 0, the reward for never telling."""
    score_ci95: tuple[float, float] | None = field(repr=False)
    regret: float | None = field(repr=False)
    regret_ci95: tuple[float, float] | None = field(repr=False)
    exact: Fraction | None = field(repr=False)
    """The mean of a team, where every game was counted."""
    kind: Kind = field(repr=False)
    description: str = field(repr=False)
    env_id: str = field(repr=False)
    split: Split = field(repr=False)
    seed: int = field(repr=False)
    training_seed: int | None = field(repr=False)
    tasks_checksum: str = field(repr=False)
    """Of the tasks played; empty in the riddle."""
    versions: dict[str, str] = field(repr=False)
    curve: Floats = field(repr=False)
    """The mean return of each episode of a trial, or after 0, 1, ... updates."""
    curve_half_widths: Floats = field(repr=False)
    totals: Floats = field(repr=False)
    """What each task, or each sampled game, contributes to `mean`."""
    measure: str = field(repr=False)
    """What `mean` is, as a column's heading."""
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    """What defines the method, as JSON values. Of a user's agent, only what was passed."""
    masked_settings: dict[str, Any] | None = field(default=None, repr=False)
    """Takes the place of an older file's `settings` where they may hold private values."""
    weights: str = field(default="", repr=False)
    """A checksum of the arrays and other values that the agent holds, if any."""
    code: str = field(default="", repr=False)
    """A checksum of the user's source files, for an agent of the user's."""
    trained_on: str = field(default="", repr=False)
    env_steps: int | None = field(default=None, repr=False)
    """Of training."""
    shift: str = field(default="", repr=False)
    """How the suite's tasks differ from those of training; empty if they are of the same kind."""
    suite_size: int | None = field(default=None, repr=False)
    """All the suite's tasks, of which `num_tasks` were played."""
    outcomes: int | None = field(default=None, repr=False)
    """The equally likely games that `exact` counts, as a denominator to show it over."""
    notes: tuple[str, ...] = field(default=(), repr=False)
    """Sentences that the suite gives for its table."""
    random_ci95: tuple[float, float] | None = field(default=None, repr=False)
    """Where `random` was sampled."""
    held_out: bool | None = field(default=None, repr=False)
    """False if training draws some of these tasks too; None if that was not checked."""
    lower_is_better: bool = field(default=False, repr=False)
    measures: dict[str, float] = field(default_factory=dict, repr=False)
    """Further figures of this run, such as those of a team's language."""

    @property
    def public_settings(self) -> dict[str, Any]:
        """The settings that tables, errors and new files may show."""
        return self.masked_settings or self.settings

    @property
    def num_tasks(self) -> int:
        return len(self.totals)

    @property
    def protocol(self) -> Kind:
        """`kind`, by its key in results files."""
        return self.kind

    @property
    def of_team(self) -> bool:
        """Whether `totals` are a team's games rather than an agent's tasks."""
        return self.kind in ("game", "riddle")

    @property
    def task_set(self) -> tuple[str, str, Split, str]:
        """Equal for results that may share a table."""
        return self.suite, self.description, self.split, self.tasks_checksum

    @property
    def method(self) -> tuple[str, str]:
        """Equal for results that may share a row: they differ by seed alone."""
        return self.agent, json.dumps(self.public_settings, sort_keys=True)

    @property
    def measurement(self) -> tuple[object, ...]:
        """Equal for a result and a repetition of it."""
        seeds = self.seed, self.training_seed
        return self.task_set, self.num_tasks, self.method, self.weights, seeds


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Record):
    """What `evaluate` returns."""

    returns: Floats = field(repr=False)
    """(tasks, episodes); on adaptation and game suites, the one column that is scored."""
    trajectories: Trajectories | None = field(default=None, repr=False)
    """Every step, with `record=True`."""


class OverSeeds(NamedTuple):
    """Several training runs of one method, with bootstrap intervals."""

    mean: Estimate
    interquartile_mean: Estimate


def over_seeds(results: Iterable[Record]) -> OverSeeds:
    """The mean and the interquartile mean of the runs' means."""
    (table,) = _tables(as_list(results))
    return OverSeeds(
        statistics.bootstrap(lambda means: means.mean(axis=-1), table),
        statistics.bootstrap(statistics.interquartile_mean, table),
    )


def compare(first: Record | Iterable[Record], second: Record | Iterable[Record]) -> Estimate:
    """`first` minus `second`, paired task by task. Either may be several runs of one method."""
    ours, theirs = as_list(first), as_list(second)
    left, right = _tables(ours, theirs)
    if len(ours) > 1 or len(theirs) > 1:
        return statistics.bootstrap(lambda a, b: a.mean(axis=-1) - b.mean(axis=-1), left, right)
    if ours[0].exact is not None and theirs[0].exact is not None:
        return statistics.around(float(ours[0].exact - theirs[0].exact), 0.0)
    return statistics.mean_of(left[0] - right[0])


def as_list(results: Record | Iterable[Record]) -> list[Record]:
    """One result or several, checked."""
    runs = list(results) if isinstance(results, Iterable) else [results]
    if not runs or not all(isinstance(run, Record) for run in runs):
        raise TypeError(f"expected one or more results of evaluate, got {results!r:.80}")
    return runs


def _tables(*groups: Sequence[Record]) -> list[Floats]:
    """The totals of each group as (runs, tasks), on the tasks that all of them share."""
    runs = [run for group in groups for run in group]
    for run in runs:
        if run.task_set != runs[0].task_set:
            raise ValueError(
                f"{_played(runs[0])} and {_played(run)}: these are not the same tasks;"
                " evaluate both with the same suite, split and num_tasks"
            )
    for group in groups:
        _check_one_method(group)
    # Only teams' results differ in length: an exact one stands for any number of games.
    count = min((run.num_tasks for run in runs if run.exact is None), default=1)
    return [
        np.stack([np.broadcast_to(run.totals[:count], count) for run in group]) for group in groups
    ]


def _played(run: Record) -> str:
    return f"{run.agent!r} played {run.num_tasks:,} {run.split} tasks of {run.suite}"


def telling_settings(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Each record's settings, with its weights where one training seed has led to several.

    That is one run before and after more training, which its settings do not show.
    """
    keys = [(json.dumps(r.public_settings, sort_keys=True), r.training_seed) for r in records]
    weights: dict[object, set[str]] = {}
    for key, record in zip(keys, records, strict=True):
        weights.setdefault(key, set()).add(record.weights + record.code)
    return [
        {**record.public_settings, "weights": record.weights, "code": record.code}
        if len(weights.get(key, ())) > 1
        else record.public_settings
        for key, record in zip(keys, records, strict=True)
    ]


def _check_one_method(runs: Sequence[Record]) -> None:
    """Names may differ, as those of run folders do, unless they are all that is known."""
    told = zip(runs, telling_settings(runs), strict=True)
    ours, *others = (settings or {"name": run.agent} for run, settings in told)
    for run, theirs in zip(runs[1:], others, strict=True):
        if keys := [key for key in {**ours, **theirs} if ours.get(key) != theirs.get(key)]:
            found = "; ".join(f"{k} is {ours.get(k)!r} and {theirs.get(k)!r}" for k in keys[:3])
            raise ValueError(
                f"{runs[0].agent!r} and {run.agent!r} differ by more than a seed ({found}), so they"
                " are not runs of one method. If they are, give `evaluate` the same `settings` and"
                " each one's `training_seed`"
            )
