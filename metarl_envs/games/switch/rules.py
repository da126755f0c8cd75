"""The switch riddle (Foerster et al., 2016)."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from metarl_envs import arrays
from metarl_envs.checks import flag, real, whole
from metarl_envs.games.channel import Channel
from metarl_envs.games.protocol import PerGame
from metarl_envs.games.switch.values import enumerable, team_value
from metarl_envs.limits import MAX_HORIZON, MAX_MESSAGE_BITS, MAX_PRISONERS

State = tuple[PerGame, PerGame, PerGame, PerGame]
"""A morning: days gone by, a bit for each earlier visitor, the switch, and today's occupant."""

_LARGEST_VIEW_TABLE = 2**20


@dataclass(frozen=True)
class SwitchRules:
    """Each day one prisoner, drawn uniformly, sees and sets the switch, and may tell."""

    num_agents: int = 3
    message_bits: int = 1
    max_cycles: int | None = None
    """The number of days; by default 4 * num_agents - 6."""
    self_knowledge: bool = False
    """Append own number (one-hot), the share of days gone, and whether one visited before."""
    noise: float = 0.0
    """The chance that the switch ends up at a setting drawn uniformly."""
    cost: float = 0.0
    """Taken from the reward each time that the occupant chooses a setting other than 0."""

    name: ClassVar[str] = "switch_riddle_v0"
    on_turn: ClassVar[str] = "is in the room"
    draws_each_step: ClassVar[bool] = True
    observation_range: ClassVar[tuple[float, float]] = (0.0, 1.0)
    floor_value: ClassVar[float] = 0.0
    """Never telling, which is what the paper's scores count from."""

    def __post_init__(self) -> None:
        cycles = self.max_cycles
        vars(self).update(  # as Python numbers: 1 << num_agents must not overflow
            num_agents=whole("num_agents", self.num_agents, 2, MAX_PRISONERS),
            message_bits=whole("message_bits", self.message_bits, 0, MAX_MESSAGE_BITS),
            max_cycles=None if cycles is None else whole("max_cycles", cycles, 1, MAX_HORIZON),
            self_knowledge=flag("self_knowledge", self.self_knowledge),
            noise=real("noise", self.noise, 0, 1),
            cost=real("cost", self.cost, 0),
        )

    @cached_property
    def agents(self) -> tuple[str, ...]:
        return tuple(f"prisoner_{number}" for number in range(self.num_agents))

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.observation_size,) * self.num_agents

    @property
    def action_counts(self) -> tuple[int, ...]:
        return (self.num_choices,) * self.num_agents

    @property
    def max_steps(self) -> int:
        return self.days

    @cached_property
    def channel(self) -> Channel:
        """Tomorrow's occupant hears today's."""
        hears = dict.fromkeys(self.agents, dict.fromkeys(self.agents, 1))
        sizes = dict.fromkeys(self.agents, self.num_messages)
        return Channel(sizes, hears, turn=0, noise=self.noise, cost=self.cost)

    @property
    def optimal_value(self) -> Fraction:
        """The oracle's, an upper bound: P(all visit) = Σ_k (−1)^k C(n, k) (1 − k/n)^days."""
        n, days = self.num_agents, self.days
        ways = sum((-1) ** k * math.comb(n, k) * (n - k) ** days for k in range(n))
        return Fraction(ways, n**days)

    @cached_property
    def days(self) -> int:
        return self.max_cycles or 4 * self.num_agents - 6

    @cached_property
    def num_messages(self) -> int:
        return 1 << self.message_bits

    @cached_property
    def num_choices(self) -> int:
        """The size of a prisoner's action space; an action is `2 * message + tell`."""
        return 2 * self.num_messages

    @property
    def observation_size(self) -> int:
        return 1 + self.num_messages + (self.num_agents + 2) * self.self_knowledge

    @cached_property
    def everyone(self) -> int:
        """The visitors' mask once all have been in the room."""
        return (1 << self.num_agents) - 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest type that holds each part of a batched state, an action, and a view."""
        views = self.num_agents * self.num_messages
        narrowest = np.min_scalar_type(max(self.everyone, self.days + 1, views))
        return np.dtype(narrowest.name)  # `uint64`, and not its alias `ulonglong`, which JAX lacks

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any]]:
        """Occupants."""
        return (rng.integers(self.num_agents, size=shape, dtype=np.uint16).astype(self.dtype),)

    def outcomes(self) -> tuple[NDArray[Any]]:
        return (self._prisoners,)

    @property
    def mover(self) -> Callable[[State], PerGame]:
        return operator.itemgetter(3)

    def start(self, occupant: PerGame) -> State:
        """The first morning: no visitors yet, and the switch at 0."""
        zero = occupant * 0
        return zero, zero, zero, occupant

    def step(self, state: State, action: PerGame, visitor: PerGame) -> tuple[State, Any, Any]:
        """The next morning, the team's reward and whether the game is over.

        `action` is the occupant's, and `visitor` is tomorrow's occupant.
        """
        day, visited, _, occupant = state
        day, visited = day + 1, visited | (1 << occupant)
        told = (action & 1) == 1
        everyone = self.everyone if type(visited) is int else self._typed_everyone
        reward = (told & (visited == everyone)) * 2.0 - told
        return (day, visited, action >> 1, visitor), reward, told | (day >= self.days)

    def restart(self, state: State, kept: NDArray[np.bool_]) -> State:
        """A game starts at zeros. Nobody has seen the occupant just drawn, so it may stay."""
        day, visited, switch, occupant = state
        ones = kept.view(np.uint8)
        return day * ones, visited * ones, switch * ones, occupant

    def exact_value(self, strategy: Any) -> Fraction | None:
        """By the riddle's own quicker enumeration, where that applies."""
        plain = enumerable(self) and not (self.noise or self.cost)
        return team_value(strategy, self).exact if plain else None

    def scene(self, state: State, action: int | None) -> Any:
        from metarl_envs.games.switch.frames import RiddleScene  # Pillow loads only when needed

        return RiddleScene(self, *state, None if action is None else self.step(state, action, 0)[1])

    def sight(self, state: State, prisoner: PerGame) -> PerGame:
        """All that a prisoner learns today: 0 outside the room, else 1 + the switch."""
        _, _, switch, occupant = state
        return (occupant == prisoner) * (switch + 1)

    def observe(self, state: State, prisoner: PerGame) -> PerGame:
        """Observations (..., size), for arrays in `state` that broadcast against `prisoner`."""
        seen = arrays.take(self._sights, self.sight(state, prisoner))
        if not self.self_knowledge:
            return seen
        day, visited, _, _ = state
        known = arrays.namespace(seen).empty((*seen.shape[:-1], self.num_agents + 2), np.float32)
        known = arrays.assign(known, np.s_[..., :-2], np.equal.outer(prisoner, self._prisoners))
        known = arrays.assign(known, np.s_[..., -2], day / self.days)
        known = arrays.assign(known, np.s_[..., -1], (visited >> prisoner) & 1)
        return arrays.concatenate([seen, known])

    def observe_all(self, state: State, over: PerGame = None) -> PerGame:
        """Everyone's observation, ([games,] prisoners, size); zeros in a game that is `over`."""
        if self._views is None:
            rows = self.observe(self._columns(state), self._prisoners)
            if over is not None:
                rows[over] = 0
            return rows
        _, _, switch, occupant = state
        view = 1 + occupant * self.num_messages + switch
        if over is not None:
            view *= over ^ True
        return arrays.take(self._views, view)

    def full_state(self, state: State) -> PerGame:
        """Occupant and switch one-hot, who has visited (today too), and the share of days gone."""
        day, visited, switch, occupant = self._columns(state)
        in_room = occupant == self._prisoners
        been = in_room | ((visited >> self._prisoners) & 1 == 1)
        parts = [in_room, switch == np.arange(self.num_messages), been, day / self.days]
        return arrays.concatenate(parts).astype(np.float32)

    def _columns(self, state: State) -> State:
        xp = arrays.namespace(*state)
        day, visited, switch, occupant = (xp.asarray(x, self.dtype)[..., None] for x in state)
        return day, visited, switch, occupant

    @cached_property
    def _typed_everyone(self) -> Any:
        """JAX would read a plain int as 32 bits with a sign."""
        return np.array(self.everyone, self.dtype)

    @cached_property
    def _prisoners(self) -> NDArray[Any]:
        return np.arange(self.num_agents, dtype=self.dtype)

    @cached_property
    def _sights(self) -> NDArray[np.float32]:
        rows = np.eye(1 + self.num_messages, dtype=np.float32)
        rows[:, 0] = 1 - rows[:, 0]
        return rows

    @cached_property
    def _views(self) -> NDArray[np.float32] | None:
        """A blank, then `observe` for each occupant and switch, if that is all and is small."""
        views = self.num_agents * self.num_messages
        entries = views * self.num_agents * self.observation_size
        if self.self_knowledge or entries > _LARGEST_VIEW_TABLE:
            return None
        occupant, switch = np.divmod(np.arange(views), self.num_messages)
        table = self.observe(self._columns((0, 0, switch, occupant)), self._prisoners)
        return np.concatenate([np.zeros_like(table[:1]), table])
