"""What the adapters need from the rules of a task distribution."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from metarl_envs.tasks.records import Tasks

PerLane = Any
"""A Python scalar in a single env; an array of shape (lanes,) in a vector env.

A NumPy batch of one is about ten times slower than Python scalars, so each rule is written in
the indexing and arithmetic that the two share. Mind that `~True == -2`.
"""


def copy_rows(table: NDArray[np.float32], index: PerLane) -> NDArray[np.float32]:
    """`table[index]` as a new array, by the quickest call for a scalar and for a batch."""
    rows: Any = (
        table[index].copy() if type(index) is int else table.take(np.asarray(index, np.intp), 0)
    )
    return rows  # type: ignore[no-any-return]


class Dynamics(Protocol):
    """Rules shared by all the tasks of a distribution."""

    @property
    def horizon(self) -> int: ...

    @property
    def start(self) -> int | complex:
        """The first state of every episode."""

    @property
    def task_shapes(self) -> dict[str, tuple[int, ...]]:
        """The arrays of one task."""

    def tables(self, tasks: Tasks) -> tuple[NDArray[Any], ...]:
        """Flat arrays for `step` to index, each with an equal run of entries for each task."""

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
        """Noise for `step`: at least one array, each of the given shape."""

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, noise: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        """The next state, the reward, and whether the episode ends before its horizon."""

    def observe(self, state: PerLane) -> NDArray[np.float32]:
        """A new array of shape (size,) or (lanes, size)."""
