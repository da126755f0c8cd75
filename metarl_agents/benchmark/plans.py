"""What `evaluate` and a suite hand each other: who plays, what is asked, and the work to do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from metarl_agents.results.records import Kind, Split
from metarl_agents.rl.envs import EnvSource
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

    def spans(first: int = 0) -> Iterator[tuple[int, int]]:
        while first < len(tasks):
            end = first + min(size, max(least or size, first // 32))
            yield first, end
            first = end

    return [Batch(first, tasks[first:end]) for first, end in spans()]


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


@runtime_checkable
class Suite(Protocol):
    """Describes itself, and scores an agent."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> Kind: ...

    @property
    def num_tasks(self) -> int: ...

    @property
    def env_id(self) -> str:
        """The env's id, or the name of what makes it."""

    @property
    def description(self) -> str:
        """What is scored, in words."""

    def make_env(self) -> Any:
        """The env of its test tasks."""

    def make_training_env(self) -> Any:
        """The env to train on: the same, unless the suite's tasks are shifted."""

    def source(self, split: Split) -> EnvSource:
        """The env that this split is played on."""

    def untrained(self, seed: int) -> Any:
        """The control: the usual agent for such a suite, before any training."""

    def plan(self, entrant: Entrant, request: Request, source: EnvSource) -> Plan:
        """The work of scoring an agent, or an error if the agent cannot play this suite."""
