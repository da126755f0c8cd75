"""The two-step matrix game of Foerster et al. 2019 (BAD), which OpenSpiel calls tiny Hanabi."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from metarl_envs.arrays import Array, concatenate, one_hot, take, where
from metarl_envs.games.protocol import PerGame

CARDS, ACTIONS = 2, 3
PAYOFFS = np.array(
    [
        [[[10, 0, 0], [4, 8, 4], [10, 0, 0]], [[0, 0, 10], [4, 8, 4], [0, 0, 10]]],
        [[[0, 0, 10], [4, 8, 4], [0, 0, 0]], [[10, 0, 0], [4, 8, 4], [10, 0, 0]]],
    ]
)
"""By the first player's card, the second's, the first's action and the second's."""

State = tuple[PerGame, PerGame, PerGame]
"""The two cards, and the first player's action: −1 until it has moved."""


@dataclass(frozen=True)
class TinyHanabiRules:
    """Each player sees its own card. The second also sees the first's action, its only hint."""

    name: ClassVar[str] = "tiny_hanabi_v0"
    agents: ClassVar[tuple[str, str]] = ("player_0", "player_1")
    max_steps: ClassVar[int] = 2
    observation_sizes: ClassVar[tuple[int, int]] = (CARDS + ACTIONS, CARDS + ACTIONS)
    action_counts: ClassVar[tuple[int, int]] = (ACTIONS, ACTIONS)
    observation_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    optimal_value: ClassVar[Fraction] = Fraction(10)
    silent_value: ClassVar[Fraction] = Fraction(8)
    """The best of a team whose first action does not depend on the card."""

    def draw(self, rng: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
        return rng.integers(CARDS, size=shape), rng.integers(CARDS, size=shape)

    def outcomes(self) -> tuple[Array, Array]:
        return np.divmod(np.arange(CARDS**2), CARDS)

    def start(self, first: PerGame, second: PerGame) -> State:
        return first, second, -1

    def mover(self, state: State) -> PerGame:
        return where(state[2] < 0, 0, 1)

    def step(self, state: State, action: PerGame) -> tuple[State, PerGame, PerGame]:
        first, second, hint = state
        over = hint >= 0
        entry = ((first * CARDS + second) * ACTIONS + hint * over) * ACTIONS + action
        return (first, second, where(over, hint, action)), over * take(PAYOFFS.ravel(), entry), over

    def observe(self, state: State, agent: int) -> Array:
        """Its own card and the first player's action, both one-hot."""
        return concatenate([one_hot(state[agent], CARDS), one_hot(state[2], ACTIONS)])

    def scene(self, state: State, action: int | None) -> Any:
        from metarl_envs.games import frames  # Pillow loads only when it is needed

        first, second, hint = state
        played = [-1 if move is None else move for move in (hint, action)]
        rows = {
            "Cards": [(first, frames.BLUE), (second, frames.BLUE)],
            "Actions": [frames.BLANK if move < 0 else (move, frames.GOLD) for move in played],
        }
        caption = f"{self.agents[hint >= 0]} moves."
        if action is not None:
            caption = f"The team gets {self.step(state, action)[1]}."
        return frames.CardScene(frames.step_title(hint >= 0, 2, action), rows, caption)
