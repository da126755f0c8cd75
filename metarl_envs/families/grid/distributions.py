"""Where in the room things are hidden."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from metarl_envs.checks import flag, whole
from metarl_envs.families.grid.bayes import best_search
from metarl_envs.families.grid.rules import (
    MAX_SIZE,
    Cells,
    GoalDynamics,
    KeyDoorDynamics,
    TabularRoom,
    successors,
)
from metarl_envs.streams import frozen_samplers, generator
from metarl_envs.tasks.records import Tasks


@lru_cache(maxsize=2)
def _splits(count: int) -> dict[str | None, Cells]:
    """An eighth of `count` goals for testing, as many for validation, and the rest for training."""
    order = frozen_samplers(generator(0, "held-out goals")).permutation(count).astype(np.int64)
    held = max(1, count // 8)
    test, validation, train = np.split(order, [held, 2 * held])
    return {"test": test, "validation": validation, "train": train, None: order}


def _draw(rng: np.random.Generator, pool: Cells, count: int) -> Cells:
    return pool[frozen_samplers(rng).randint(0, len(pool), count, dtype=np.int64)]


@dataclass(frozen=True)
class GridWorld:
    """Fixed moves from the top-left cell; each step that ends on the hidden goal pays 1."""

    size: int = 5
    horizon: int = 15

    def dynamics(self) -> TabularRoom:
        return TabularRoom(self.size, self.horizon)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        cells, moved = self.size**2, successors(self.size)
        transitions = np.eye(cells)[moved]
        # Any cell but the start, unless there is no other.
        goals = frozen_samplers(rng).randint(min(1, cells - 1), cells, count, dtype=np.int64)
        return Tasks(
            {
                "transitions": np.broadcast_to(transitions, (count, *transitions.shape)),
                "rewards_mean": (moved == goals[:, None, None]).astype(np.float64),
            }
        )


@dataclass(frozen=True)
class VariBADGrid:
    """From a corner, find a goal outside its 2 × 2 cells (Zintgraf et al., 2020)."""

    size: int = 5
    horizon: int = 15

    def dynamics(self) -> GoalDynamics:
        return GoalDynamics(whole("size", self.size, 3, MAX_SIZE), self.horizon, 0, step_cost=0.1)

    def goal_cells(self) -> Cells:
        """The possible goals, which are equally likely."""
        rows, columns = np.divmod(np.arange(self.size**2), self.size)
        return np.flatnonzero((rows > 1) | (columns > 1)).astype(np.int64)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        return Tasks({"goal_cell": _draw(rng, self.goal_cells(), count).astype(np.float64)})

    def bayes_optimal_value(self, episodes: int) -> float | None:
        search = best_search(self.dynamics(), tuple(self.goal_cells().tolist()), episodes)
        return search and search.value

    def bayes_optimal_route(self, episodes: int) -> tuple[tuple[int, ...], ...] | None:
        """Each episode's moves until the goal is found. After that, go to it and stay."""
        search = best_search(self.dynamics(), tuple(self.goal_cells().tolist()), episodes)
        return search and search.route


@dataclass(frozen=True)
class DarkRoom:
    """From the centre, find a goal that pays 1 a step (Laskin et al., 2022)."""

    size: int = 9
    horizon: int = 20

    def dynamics(self) -> GoalDynamics:
        size = whole("size", self.size, 2, MAX_SIZE)
        return GoalDynamics(size, self.horizon, start_cell=size // 2 * (size + 1))

    def sample(self, rng: np.random.Generator, count: int, split: str | None = None) -> Tasks:
        """Without a split, from all the goals."""
        goals = _draw(rng, _splits(self.size**2)[split], count)
        return Tasks({"goal_cell": goals.astype(np.float64)})


@dataclass(frozen=True)
class KeyToDoor:
    """Find a hidden key and then a hidden door, for 1 each (Laskin et al., 2022)."""

    size: int = 9
    horizon: int = 50
    random_start: bool = False

    def dynamics(self) -> KeyDoorDynamics:
        size = whole("size", self.size, 2, MAX_SIZE // 2)  # the splits list size⁴ pairs
        start = None if flag("random_start", self.random_start) else size // 2 * (size + 1)
        return KeyDoorDynamics(size, self.horizon, start)

    def sample(self, rng: np.random.Generator, count: int, split: str | None = None) -> Tasks:
        """Without a split, from all the pairs."""
        pairs = _draw(rng, _splits(self.size**4)[split], count).astype(np.float64)
        keys, doors = np.divmod(pairs, self.size**2)
        return Tasks({"key_cell": keys, "door_cell": doors})
