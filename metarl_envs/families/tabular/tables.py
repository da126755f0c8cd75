"""Tabular tasks laid out flat for stepping."""

from typing import Any

import numpy as np

from metarl_envs.families.protocol import PerLane
from metarl_envs.families.tabular.alias import alias_tables
from metarl_envs.tasks.records import Tasks, is_shared

_CALL = 2048  # a call of `alias_tables` costs at least as much as this many entries


class Tables:
    """Arrays or, for one lane, memoryviews, which give Python scalars and copy nothing.

    Alias tables cost more than the tasks did to draw, and a short or large task leaves most rows
    unvisited. So each step builds only its own rows, until that has cost a quarter of building them
    all. A row's table is the same either way.
    """

    def __init__(self, tasks: Tasks, scalar: bool) -> None:
        self._scalar = scalar
        transitions = tasks.transitions
        self.shared = is_shared(transitions)
        """Whether all the tasks use the rows of the first."""
        self._rows = transitions[: 1 if self.shared else None].reshape(-1, transitions.shape[-1])
        self._allowance = self._rows.size // 4
        arrays = tasks.arrays
        self.thresholds = self._flat(arrays.get("thresholds"))
        self.shifts = self._flat(arrays.get("shifts"))
        self.means = self._flat(arrays["rewards_mean"])
        self.rewards = self._flat(arrays.get("rewards_next"))
        self.terminal = self._flat(arrays.get("terminal"))
        self.starts = arrays.get("start")
        self._pairs = transitions.shape[1] * transitions.shape[2]
        self._task = self._first_pairs = None

    def first_pairs(self, task: PerLane) -> PerLane:
        """Where each lane's task begins in `means`. An env gives one array until tasks change."""
        if task is not self._task:
            self._task, self._first_pairs = task, task * self._pairs
        return self._first_pairs

    def follow(self, before: "Tables") -> None:
        """If as many tasks before these were played for long, expect the same again."""
        if before.shifts is not None and before._rows.shape == self._rows.shape:
            self._allowance = 0

    def _flat(self, array: Any) -> Any:
        if array is None:
            return None
        return array.ravel().data if self._scalar else array.ravel()

    def successors(self, row: PerLane, column: PerLane, coin: PerLane) -> PerLane:
        """The next states that this noise picks, or None once all the rows have been built."""
        self._allowance -= max(getattr(row, "size", 1) * self._rows.shape[1], _CALL)
        if self._allowance <= 0:
            self.thresholds, self.shifts = map(self._flat, alias_tables(self._rows))
            return None
        thresholds, shifts = alias_tables(self._rows.take(np.ravel(row), axis=0))
        cell = np.arange(0, len(shifts), self._rows.shape[1]) + column
        picked = column + (coin >= thresholds[cell]) * shifts[cell]
        return picked.item() if self._scalar else picked
