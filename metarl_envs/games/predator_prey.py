"""Predator-prey in IC3Net's mixed version (Singh et al. 2019): the prey never moves."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from metarl_envs.arrays import Array, astype, concatenate, one_hot, take, where
from metarl_envs.checks import one_of, whole
from metarl_envs.games.protocol import PerGame, draw_distinct, stacked
from metarl_envs.games.sight import Sight
from metarl_envs.limits import MAX_HORIZON

MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1), (0, 0))
"""Up, right, down, left and stay, in rows and columns."""
STEP_PENALTY = 0.05

State = tuple[PerGame, Array]
"""Steps gone by, and a stack of each predator's `pair`: the prey's cell * (cells + 1) + its own.

One number for both lets a single look-up give a move, a reward, or where the prey is seen.
"""


class Level(NamedTuple):
    side: int
    predators: int
    vision: int
    steps: int


LEVELS = {"easy": Level(5, 3, 0, 20), "medium": Level(10, 5, 1, 40)}


@dataclass(frozen=True)
class PredatorPreyRules:
    """Each predator pays for every step that leaves it off the prey, and stays once it is on it."""

    level: str = "easy"
    max_cycles: int | None = None
    """The most steps in a game; by default the level's."""

    name: ClassVar[str] = "predator_prey_v0"
    own_rewards: ClassVar[bool] = True

    def __post_init__(self) -> None:
        one_of("level", self.level, LEVELS)
        if self.max_cycles is not None:
            vars(self).update(max_cycles=whole("max_cycles", self.max_cycles, 1, MAX_HORIZON))

    @cached_property
    def sizes(self) -> Level:
        level = LEVELS[self.level]
        return level._replace(steps=self.max_cycles or level.steps)

    @cached_property
    def cells(self) -> list[tuple[int, int]]:
        return [divmod(cell, self.sizes.side) for cell in range(self.sizes.side**2)]

    @cached_property
    def sight(self) -> Sight:
        return Sight(self.cells, self.sizes.vision, own_columns=(2 * self.sizes.vision + 1) ** 2)

    @cached_property
    def distances(self) -> Array:
        """(cells, cells), in moves."""
        cells = np.array(self.cells)
        return np.abs(cells[:, None] - cells).sum(axis=2)

    @cached_property
    def destinations(self) -> Array:
        """(cells, moves). A move off the grid goes nowhere."""
        side = self.sizes.side
        return (np.array(self.cells)[:, None] + MOVES).clip(0, side - 1) @ [side, 1]

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """By pair: the predator's cell, its reward and, flattened with the move, the next pair."""
        pairs = np.arange(self._stride**2)
        prey, cells = np.divmod(pairs, self._stride)
        moved = (pairs - cells)[:, None] + self.destinations.take(cells, 0, mode="clip")
        following = np.where((cells == prey)[:, None], pairs[:, None], moved)
        return cells, np.where(cells == prey, 0.0, -STEP_PENALTY), following.ravel()

    @cached_property
    def _stride(self) -> int:
        return self.sight.nowhere + 1

    @cached_property
    def agents(self) -> tuple[str, ...]:
        return tuple(f"predator_{number}" for number in range(self.sizes.predators))

    @property
    def max_steps(self) -> int:
        return self.sizes.steps

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.sight.size,) * self.sizes.predators

    @property
    def action_counts(self) -> tuple[int, ...]:
        return (len(MOVES),) * self.sizes.predators

    @property
    def observation_range(self) -> tuple[float, float]:
        return 0, self.sizes.predators

    @property
    def optimal_value(self) -> Fraction:
        """A bound: that of predators who are told where the prey is. The last move is free."""
        apart = self.distances[self.distances > 0]
        paid = np.minimum(apart - 1, self.max_steps)
        return -Fraction(str(STEP_PENALTY)) * Fraction(int(paid.sum()), len(apart))

    def draw(self, rng: Any, shape: tuple[int, ...]) -> tuple[Array, ...]:
        return draw_distinct(rng, shape, 1 + self.sizes.predators, len(self.cells))

    def start(self, prey: PerGame, *predators: PerGame) -> State:
        return 0, prey * self._stride + stacked(predators)

    def step(self, state: State, actions: Any) -> tuple[State, Array, PerGame]:
        (steps, pairs), (_, payments, following) = state, self._tables
        pairs = take(following, pairs * len(MOVES) + stacked(actions))
        rewards, steps = take(payments, pairs), steps + 1
        over = rewards.sum(0) * (steps < self.sizes.steps) == 0  # all are there, or time is up
        return (steps, pairs), rewards, over

    def results(self, state: State) -> dict[str, PerGame]:
        steps, pairs = state
        return {"success": take(self._tables[1], pairs).sum(0) == 0, "steps": steps}

    def observe(self, state: State, agent: int) -> Array:
        return self._views(state[1], slice(agent, agent + 1))[..., 0, :]

    def observe_all(self, state: State, over: PerGame = None) -> Array:
        pairs = state[1] if over is None else where(over, self.sight.nowhere, state[1])
        return self._views(pairs, slice(None))

    def _views(self, pairs: Array, viewers: slice) -> Array:
        """The prey and the predators on each visible cell, and which cells those are."""
        cells, prey = take(self._tables[0], pairs), take(self.sight.shown, pairs[viewers].T)
        return self.sight.observations(prey, cells[viewers], cells)

    def full_state(self, state: State) -> Array:
        """The prey's cell and each predator's, one-hot, and the share of the steps gone by."""
        steps, pairs = state
        prey, cells = pairs[0] // self._stride, pairs % self._stride
        places = [one_hot(cell, len(self.cells)) for cell in (prey, *cells)]
        return concatenate([*places, astype(steps / self.sizes.steps, np.float32)[..., None]])

    def scene(self, state: State, actions: Any) -> Any:
        from metarl_envs.games import frames  # Pillow loads only when it is needed

        title = frames.step_title(state[0], self.sizes.steps, actions)
        _, pairs = state if actions is None else self.step(state, actions)[0]
        prey, cells = pairs[0] // self._stride, pairs % self._stride
        pieces = [frames.Piece(self.cells[prey], "prey", frames.RED)] + [
            frames.Piece(self.cells[cell], str(n), frames.GREEN if cell == prey else frames.BLUE)
            for n, cell in enumerate(cells.tolist())
        ]
        caption = f"{(cells == prey).sum()} of {len(cells)} predators are on the prey."
        legend = "The game ends when all are."
        return frames.GridScene(title, self.sizes.side, self.cells, pieces, caption, legend)
