"""The lever-pulling task of CommNet (Sukhbaatar et al. 2016)."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from metarl_envs.arrays import Array, one_hot, take, where
from metarl_envs.checks import whole
from metarl_envs.games.protocol import PerGame, State, draw_distinct, stacked

MAX_AGENTS, MAX_POOL, MAX_ROUNDS = 64, 4_096, 64


@lru_cache(maxsize=2)
def _one_hots(pool: int) -> Array:
    """A row for each number, and then one of zeros. Copying rows is far quicker than comparing."""
    return np.eye(pool + 1, pool, dtype=np.float32)


@dataclass(frozen=True)
class LeversRules:
    """Agents drawn from a pool see only their own numbers, and should all pull different levers.

    A state is the steps gone by, and then each agent's number.
    """

    num_agents: int = 5
    """There are as many levers."""
    pool: int = 500
    rounds: int = 2
    """Steps before the pull, in which actions do nothing and a team can talk."""

    name: ClassVar[str] = "levers_v0"
    observation_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    optimal_value: ClassVar[Fraction] = Fraction(1)
    anonymous: ClassVar[bool] = True
    """If agent i knew that it was agent i, it could pull lever i."""

    def __post_init__(self) -> None:
        agents = whole("num_agents", self.num_agents, 2, MAX_AGENTS)
        vars(self).update(
            num_agents=agents,
            pool=whole("pool", self.pool, agents, MAX_POOL),
            rounds=whole("rounds", self.rounds, 0, MAX_ROUNDS),
        )

    @cached_property
    def agents(self) -> tuple[str, ...]:
        return tuple(f"agent_{number}" for number in range(self.num_agents))

    @property
    def max_steps(self) -> int:
        return self.rounds + 1

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.pool,) * self.num_agents

    @property
    def action_counts(self) -> tuple[int, ...]:
        return (self.num_agents,) * self.num_agents

    @property
    def silent_value(self) -> Fraction:
        """Each lever has an equal share of the pool, and is missed if none of those is drawn."""
        n, pool = self.num_agents, self.pool
        misses = sum(math.comb(pool - len(range(lever, pool, n)), n) for lever in range(n))
        return 1 - Fraction(misses, math.comb(pool, n) * (n - 1))

    def draw(self, rng: Any, shape: tuple[int, ...]) -> tuple[Array, ...]:
        return draw_distinct(rng, shape, self.num_agents, self.pool)

    def start(self, *numbers: PerGame) -> State:
        return 0, *numbers

    def step(self, state: State, actions: Any) -> tuple[State, PerGame, PerGame]:
        over = state[0] == self.rounds
        distinct = one_hot(stacked(actions), self.num_agents).any(0).sum(-1)
        return (state[0] + 1, *state[1:]), over * (distinct - 1) / (self.num_agents - 1), over

    def observe(self, state: State, agent: int) -> Array:
        return take(_one_hots(self.pool), state[1 + agent])

    def observe_all(self, state: State, over: PerGame = None) -> Array:
        numbers = stacked(state[1:])
        rows = numbers if over is None else where(over, self.pool, numbers)
        return take(_one_hots(self.pool), rows.T)

    def meanings(self, agent: int, observations: Array) -> dict[str, Array]:
        return {"number": observations.argmax(axis=1)}

    def scene(self, state: State, actions: Any) -> Any:
        from metarl_envs.games import frames  # Pillow loads only when it is needed

        caption = "The agents pull." if state[0] == self.rounds else "The agents may talk."
        pulled = [frames.BLANK] * self.num_agents
        if actions is not None:
            pulled = [(a, frames.GREEN if actions.count(a) == 1 else frames.RED) for a in actions]
            caption = f"{len(set(actions))} of {self.num_agents} levers were pulled."
        rows = {"Numbers": [(number, frames.BLUE) for number in state[1:]], "Levers": pulled}
        return frames.CardScene(frames.step_title(state[0], self.max_steps, actions), rows, caption)
