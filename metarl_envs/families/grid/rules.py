"""A walk in a square room. All tasks share the moves, so a task is only its hidden cells."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from metarl_envs import arrays
from metarl_envs.checks import real, whole
from metarl_envs.families.one_hot import hot_index, one_hot_from, one_hot_rows
from metarl_envs.families.protocol import KnowingPolicy, PerLane, task_index
from metarl_envs.families.tabular import values
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.limits import MAX_HORIZON, MAX_STATES
from metarl_envs.tasks.records import Floats, Task, Tasks
from metarl_envs.tasks.validation import refuse_where

MOVES = ((0, 0), (-1, 0), (0, 1), (1, 0), (0, -1))
"""Stay, up, right, down and left, in rows and columns."""
MAX_SIZE = int(MAX_STATES**0.5)
Cells = NDArray[np.int64]


@cache
def successors(size: int) -> Cells:
    """The cell (cells, moves) that each move leads to. Cells count row by row; walls block."""
    places = np.stack(np.divmod(np.arange(size**2, dtype=np.int64), size), axis=-1)
    cells: Cells = np.clip(places[:, None] + MOVES, 0, size - 1) @ (size, 1)
    cells.setflags(write=False)
    return cells


class _Room(ABC):
    """A room as figures and frames show it: x is the column, and y counts rows upwards."""

    size: int

    @abstractmethod
    def hidden_cells(self, task: Task) -> dict[str, int]: ...

    @property
    def cells_per_side(self) -> int:
        return self.size

    def positions(self, observations: NDArray[Any]) -> Cells:
        rows, columns = np.divmod(hot_index(observations, self.size**2), self.size)
        return np.stack([columns, self.size - 1 - rows], axis=-1)

    def landmarks(self, task: Task) -> dict[str, tuple[float, float]]:
        places = {name: divmod(cell, self.size) for name, cell in self.hidden_cells(task).items()}
        return {name: (column, self.size - 1 - row) for name, (row, column) in places.items()}

    def scene(self, task: Task, state: int, title: str) -> Any:
        from metarl_envs.families.grid.frames import RoomScene  # Pillow loads only now

        found, cell = divmod(state, self.size**2)
        return RoomScene(title, self.size, cell, self.hidden_cells(task), found)


class TabularRoom(_Room, TabularDynamics):
    """Tabular tasks whose states are the cells of a room."""

    def __init__(self, size: int, horizon: int) -> None:
        vars(self).update(size=whole("size", size, 1, MAX_SIZE))
        super().__init__(self.size**2, len(MOVES), horizon)

    def hidden_cells(self, task: Task) -> dict[str, int]:
        paying = np.flatnonzero(task.rewards_mean[:, 0] > 0).tolist()
        return {f"goal {n + 1}" if n else "goal": cell for n, cell in enumerate(paying)}


@dataclass(frozen=True)
class _Walk(_Room):
    """The agent sees its cell. The state is cell + cells × the number of things found so far."""

    size: int
    horizon: int
    start_cell: int | None
    """None for a cell drawn uniformly in each episode."""

    task_shapes: ClassVar[dict[str, tuple[int, ...]]]
    """The hidden cells, in the order in which they are sought."""
    stages: ClassVar[int]
    num_actions: ClassVar[int] = len(MOVES)

    def __post_init__(self) -> None:
        vars(self).update(
            size=whole("size", self.size, 1, MAX_SIZE),
            horizon=whole("horizon", self.horizon, 1, MAX_HORIZON),
        )
        if self.start_cell is not None:
            vars(self).update(start_cell=whole("start_cell", self.start_cell, 0, self.size**2 - 1))

    @abstractmethod
    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, rng: Any
    ) -> tuple[PerLane, PerLane, PerLane]: ...

    @property
    def num_states(self) -> int:
        """The cells, which are all that the agent sees."""
        return self.size**2

    @property
    def successors(self) -> Cells:
        return successors(self.size)

    @property
    def observation_space(self) -> Box:
        return Box(0, 1, (self.num_states,), np.float32)

    @property
    def action_space(self) -> "Discrete[np.int64]":
        return Discrete(len(MOVES))

    def check_tasks(self, tasks: Tasks) -> None:
        last = self.num_states - 1
        for name, cells in tasks.arrays.items():
            complaint = f"is {{}}; it must be row × {self.size} + column, from 0 to {last}"
            refuse_where(cells.clip(0, last).round() != cells, name, cells, complaint)

    def hidden_cells(self, task: Task) -> dict[str, int]:
        return {name.removesuffix("_cell"): int(task.arrays[name]) for name in self.task_shapes}

    def _sought(self, tasks: Tasks) -> arrays.Array:
        """(tasks, stages), with −1 once there is nothing left to find."""
        sought = arrays.namespace(*tasks.arrays.values()).full((len(tasks), self.stages), -1, int)
        for stage, name in enumerate(self.task_shapes):
            sought = arrays.assign(sought, np.s_[:, stage], tasks.arrays[name])
        return sought

    def tables(self, tasks: Tasks) -> tuple[Any, ...]:
        sought = self._sought(tasks)
        return arrays.namespace(sought).asarray(self.successors.ravel()), sought.ravel()

    def scalar_tables(self, tasks: Tasks) -> tuple[Any, ...]:
        return tuple(table.data for table in self.tables(tasks))

    def start(self, tables: Any, task: PerLane, rng: np.random.Generator) -> PerLane:
        if self.start_cell is not None:
            return self.start_cell
        cells = rng.integers(self.num_states, size=np.size(task))
        return cells.item() if type(task) is int else cells

    def observe(self, state: PerLane) -> PerLane:
        cells = self.size**2
        cell = state if self.stages == 1 else state - state // cells * cells
        return one_hot_from(one_hot_rows(cells), cell)

    def state_observations(self) -> NDArray[np.float32]:
        return one_hot_rows(self.num_states).copy()

    def _models(self, tasks: Tasks) -> Iterator[values.Model]:
        """From `step` itself, taken in every state with every move."""
        states, start = self.stages * self.num_states, np.zeros(self.stages * self.num_states)
        if self.start_cell is None:
            start[: self.num_states] = 1 / self.num_states
        else:
            start[self.start_cell] = 1
        for part in values.parts(len(tasks), states * len(MOVES)):
            task, state, move = np.indices((part.stop - part.start, states, len(MOVES)))
            after, rewards, _ = self.step(self.tables(tasks[part]), task, state, move, None)
            yield values.Model(
                part, rewards, partial(np.take, indices=task * states + after), start
            )

    def optimal_values(self, tasks: Tasks) -> Floats:
        return values.expected_returns(self._models(tasks), self.horizon)

    def uniform_values(self, tasks: Tasks) -> Floats:
        return self.policy_values(tasks, values.uniform_policy(self.num_states, len(MOVES)))

    def policy_values(self, tasks: Tasks, policy: ArrayLike) -> Floats:
        shape = (len(tasks), self.horizon, self.num_states, len(MOVES))
        checked = values.checked_policy(policy, shape)
        return values.expected_returns(self._models(tasks), self.horizon, checked)

    def optimal_policy(self, tasks: Tasks) -> KnowingPolicy:
        """By a shortest way to the cell that is sought, rows first."""
        sought = self._sought(tasks)

        def act(observations: NDArray[Any], steps: Any, earned: Any) -> Cells:
            stage = np.clip(earned, 0, len(self.task_shapes) - 1).astype(np.intp)
            here = np.divmod(hot_index(observations, self.num_states), self.size)
            there = np.divmod(sought[task_index(observations), stage], self.size)
            down, right = there[0] - here[0], there[1] - here[1]
            return np.select([down < 0, down > 0, right > 0, right < 0], [1, 3, 2, 4], 0)

        return act


@dataclass(frozen=True)
class GoalDynamics(_Walk):
    """Each step that ends on the hidden goal pays 1, and any other costs `step_cost`."""

    step_cost: float = 0.0

    task_shapes: ClassVar[dict[str, tuple[int, ...]]] = {"goal_cell": ()}
    stages: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(step_cost=real("step_cost", self.step_cost, 0))

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, rng: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        moves, goals = tables
        cell = moves[state * len(MOVES) + action]
        goal = goals[task]
        return cell, (cell == goal) - (cell != goal) * self.step_cost, False


@dataclass(frozen=True)
class KeyDoorDynamics(_Walk):
    """The first step that ends on the hidden key pays 1, and then the first on the hidden door."""

    task_shapes: ClassVar[dict[str, tuple[int, ...]]] = {"key_cell": (), "door_cell": ()}
    stages: ClassVar[int] = 3

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, rng: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        (moves, sought), cells = tables, self.size**2
        stage = state // cells
        cell = moves[(state - stage * cells) * len(MOVES) + action]
        found = cell == sought[task * self.stages + stage]
        return (stage + found) * cells + cell, found * 1.0, False
