"""The traffic junction of Sukhbaatar et al. 2016, in IC3Net's version (Singh et al. 2019)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from metarl_envs.arrays import Array, astype, concatenate, minimum, one_hot, stack, take, where
from metarl_envs.checks import one_of, real, whole
from metarl_envs.games.junction.roads import LEVELS, Roads
from metarl_envs.games.protocol import PerGame, stacked
from metarl_envs.games.sight import Sight
from metarl_envs.limits import MAX_HORIZON

GO, BRAKE = 0, 1
DELAY_PENALTY, CRASH_PENALTY = 0.01, 10.0

State = tuple[PerGame, PerGame, Array, Array, Array]
"""Steps gone by, crashes so far, and stacks of each slot's place, age and braking."""


@dataclass(frozen=True)
class JunctionRules:
    """Each agent is a slot, which holds one car after another. A car goes or brakes."""

    level: str = "easy"
    vision: int = 0
    """How many cells a car sees in each direction."""
    arrival_chance: float | None = None
    """At each entry and step; by default that at the end of the level's published curriculum."""
    max_cycles: int | None = None
    """The steps in a game; by default the level's."""

    name: ClassVar[str] = "traffic_junction_v0"
    draws_each_step: ClassVar[bool] = True
    own_rewards: ClassVar[bool] = True

    def __post_init__(self) -> None:
        one_of("level", self.level, LEVELS)
        chance, cycles = self.arrival_chance, self.max_cycles
        vars(self).update(
            vision=whole("vision", self.vision, 0, self.roads.side),
            arrival_chance=None if chance is None else real("arrival_chance", chance, 0, 1),
            max_cycles=None if cycles is None else whole("max_cycles", cycles, 1, MAX_HORIZON),
        )

    @cached_property
    def roads(self) -> Roads:
        return LEVELS[self.level]

    @cached_property
    def sight(self) -> Sight:
        return Sight(self.roads.cells, self.vision, own_columns=2)

    @cached_property
    def agents(self) -> tuple[str, ...]:
        return tuple(f"car_{slot}" for slot in range(self.roads.cars))

    @cached_property
    def max_steps(self) -> int:
        return self.max_cycles or self.roads.steps

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.sight.size,) * self.roads.cars

    @property
    def action_counts(self) -> tuple[int, ...]:
        return (2,) * self.roads.cars

    @property
    def observation_range(self) -> tuple[float, float]:
        return 0, self.roads.cars

    def draw(self, rng: Any, shape: tuple[int, ...]) -> tuple[Array, ...]:
        """For each entry the place of a new car, or 0; then for each a share of the free slots."""
        roads = self.roads
        chance = roads.arrival_chance if self.arrival_chance is None else self.arrival_chance
        entries, routes = roads.first_places.shape
        arrivals, choices, shares = rng.random((3, entries, *shape))
        route = minimum(astype(choices * routes, int), routes - 1)
        places = map(take, roads.first_places, route)
        return *map(where, arrivals < chance, places, [0] * entries), *shares

    def start(self, place: PerGame, *draws: PerGame) -> State:
        """The roads are empty."""
        nobody = stacked([place * 0] * self.roads.cars)
        return 0, 0, nobody, nobody, nobody

    def step(self, state: State, actions: Any, *draws: PerGame) -> tuple[State, Array, PerGame]:
        """Cars move, new ones arrive, and then each pays for its age and for sharing a cell."""
        steps, crashes, places, ages, _ = state
        roads, braked, entries = self.roads, stacked(actions), len(draws) // 2
        places = take(roads.moves, places + places + braked)
        stayed = places > 0
        for arrival, share in zip(draws[:entries], draws[entries:], strict=True):
            if type(arrival) is int and not arrival:
                continue  # a single env need not add a 0
            free = places == 0
            ranks = free.cumsum(0, dtype=np.int8)
            places = places + arrival * (free & (ranks == astype(share * ranks[-1] + 1, np.int8)))
        ages, crashing = (ages + stayed) * stayed, self.crashing(places)
        rewards = take(self._rewards, ages + ages + crashing)
        after = steps + 1, crashes + crashing.sum(0), places, ages, braked * stayed
        return after, rewards, steps + 1 == self.max_steps

    def crashing(self, places: Array) -> Array:
        """Whether each slot's car shares its cell."""
        cells = take(self.roads.cell, places)
        return (cells[:, None] == take(self._occupied, places)).sum(0, dtype=np.int8) > 1

    @cached_property
    def _occupied(self) -> Array:
        """The cell by place, in which free slots do not meet one another."""
        return np.append(-1, self.roads.cell[1:])

    @cached_property
    def _rewards(self) -> Array:
        """Entry `2 * age + crashing`."""
        ages, crashing = np.divmod(np.arange(2 * (self.max_steps + 1)), 2)
        return 0.0 - DELAY_PENALTY * ages - CRASH_PENALTY * crashing

    def slots(self, state: State) -> tuple[Array, Array]:
        _, _, places, ages, _ = state
        present = places > 0
        return present, present & (ages == 0)

    def results(self, state: State) -> dict[str, PerGame]:
        return {"success": state[1] == 0}

    def observe(self, state: State, agent: int) -> Array:
        return self._views(state, slice(agent, agent + 1))[..., 0, :]

    def observe_all(self, state: State, over: PerGame = None) -> Array:
        return self._views(state, slice(None), over)

    def _views(self, state: State, slots: slice, over: PerGame = None) -> Array:
        """The last action, the route, the cars on each visible cell, and which cells those are."""
        _, _, places, _, braked = state
        if over is not None:
            places = where(over, 0, places)
        cells = take(self.roads.cell, places)
        own = take(self._own_columns, (places + places + braked)[slots].T)
        return self.sight.observations(own, cells[slots], cells)

    @cached_property
    def _own_columns(self) -> Array:
        """Row `2 * place + braked`: the last action, and the route's number from 0 to 1."""
        places, braked = np.divmod(np.arange(2 * len(self.roads.route)), 2)
        routes = self.roads.route[places] / (len(self.roads.routes) - 1)
        return np.column_stack([braked * (places > 0), routes]).astype(np.float32)

    def full_state(self, state: State) -> Array:
        """Each slot's last action, route, age and cell; then the time, and whether any crashed."""
        steps, crashes, places, ages, braked = state
        roads = self.roads
        own = take(self._own_columns, (places * 2 + braked).T)
        cells = one_hot(take(roads.cell, places.T), len(roads.cells))
        slots = concatenate([own, astype(ages.T[..., None] / self.max_steps, np.float32), cells])
        common = astype(stack([steps / self.max_steps, crashes > 0]), np.float32)
        return concatenate([slots.reshape(*slots.shape[:-2], -1), common])

    def scene(self, state: State, actions: Any) -> Any:
        from metarl_envs.games import frames  # Pillow loads only when it is needed

        steps, crashes, places, _, braked = state
        roads, crashing = self.roads, self.crashing(places)
        pieces = [
            frames.Piece(
                roads.cells[roads.cell[place]],
                str(slot),
                frames.RED if crashing[slot] else frames.GOLD if braked[slot] else frames.BLUE,
            )
            for slot, place in enumerate(places.tolist())
            if place
        ]
        caption = "Cars have crashed." if crashes else "No crash so far."
        title = frames.step_title(steps, self.max_steps, actions)
        legend = "Blue cars went, gold ones braked, and red ones share a cell."
        return frames.GridScene(title, roads.side, roads.cells, pieces, caption, legend)
