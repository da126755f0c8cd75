"""What an evaluation finds."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from metarl_agents.results.statistics import Floats
from metarl_agents.results.trajectories import Trajectories

Split = Literal["test", "validation", "train"]
Kind = Literal["trial", "adaptation", "game", "riddle"]

NOT_HELD_OUT = "The tasks are not held out: training draws some of them too."

_STORED_PRECISION = 1e-6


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

    rounding = 0.0
    """How far the entries of its arrays may have been moved, as a share of their range."""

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

    def repeats(self, other: "Record") -> bool:
        """Whether `other` is this very result: the same agent, tasks, seeds and numbers."""
        facts = attrgetter("agent", "seed", "training_seed", "task_set", "num_tasks")
        agents = attrgetter("public_settings", "weights")
        rounding = max(self.rounding, other.rounding)

        def close(ours: Floats, theirs: Floats) -> bool:
            slack = rounding * np.ptp(ours) if rounding and len(ours) else 0
            return np.allclose(ours, theirs, _STORED_PRECISION, slack, equal_nan=True)

        return bool(
            self.mean == other.mean
            and facts(self) == facts(other)
            and (agents(self) == agents(other) or not other.settings)
            and self.curve.shape == other.curve.shape
            and close(self.curve, other.curve)
            and close(self.totals, other.totals)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Record):
    """What `evaluate` returns."""

    returns: Floats = field(repr=False)
    """(tasks, episodes); on adaptation and game suites, the one column that is scored."""
    trajectories: Trajectories | None = field(default=None, repr=False)
    """Every step, with `record=True`."""


def as_list(results: Record | Iterable[Record]) -> list[Record]:
    """One result or several, checked."""
    runs = list(results) if isinstance(results, Iterable) else [results]
    if not runs or not all(isinstance(run, Record) for run in runs):
        raise TypeError(f"expected one or more results of evaluate, got {results!r:.80}")
    return runs
