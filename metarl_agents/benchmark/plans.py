"""What `evaluate` and a suite hand each other: who plays, what is asked, and the work to do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.results.records import Split
from metarl_envs.streams import generator

UNTRAINED = "untrained"
"""The name of the control that every suite has."""

Arrays = dict[str, NDArray[Any]]
"""What playing gives. Each array has axes (tasks, n, ...), so that batches can be joined."""


@dataclass(frozen=True)
class Entrant:
    """An agent as it plays a suite."""

    name: str
    agent: Any
    statistics: Mapping[str, Any] = field(default_factory=dict)
    """The running statistics that its wrappers had in training."""


@dataclass(frozen=True)
class Request:
    """Which of a suite's tasks are to be played, and how."""

    split: Split
    count: int
    seed: int
    record: bool | str = False
    """Whether to keep the steps; "states" keeps the agent's memory too."""

    def stream(self, *keys: str | int) -> np.random.Generator:
        return generator(self.seed, "benchmark", *keys)

    def seed_for(self, *keys: str | int) -> int:
        """A seed from a stream of its own, for an API that takes no generator."""
        return int(self.stream(*keys).integers(2**31))


@dataclass(frozen=True)
class Batch:
    """A run of the suite's tasks from the index `first`. Its result depends on no other batch."""

    first: int
    tasks: Any

    def __str__(self) -> str:
        return f"tasks {self.first} to {self.first + len(self.tasks) - 1}"


def batches(tasks: Sequence[Any], size: int, least: int | None = None) -> list[Batch]:
    """Of `size` tasks each, or growing to that from `least`: a 32nd of the tasks before them.

    Growing batches lose little when a run is cut short, and are few when the tasks are many.
    """
    first, parts = 0, []
    while first < len(tasks):
        count = min(size, max(least or size, first // 32))
        parts.append(Batch(first, tasks[first : first + count]))
        first += count
    return parts


@dataclass(frozen=True)
class Plan:
    """One agent on one suite, as batches that may be played anywhere and in any order."""

    batches: Sequence[Batch]
    play: Callable[[Batch], Arrays]
    """Is pickled for other processes."""
    conclude: Callable[[Arrays], dict[str, Any]]
    """The suite's fields of a `Result`, from the arrays of all the batches."""
    checksum: str
    """Of the tasks."""
