"""Scripted play of the traffic junction and predator-prey: in silence, and seeing everything."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.games.junction.rules import JunctionRules
from metarl_envs.games.predator_prey import PredatorPreyRules
from metarl_envs.games.protocol import Observations

Whole = NDArray[np.int64]


def direct_traffic(rules: JunctionRules, states: Observations) -> Whole:
    """Every car goes, unless it would meet another. Gives actions (games, cars).

    Only a new car can then cause a crash, by arriving on one that waits. So of two cars that want
    one cell, the one goes whose queue has less room left before it reaches its entry. A car on a
    crossing comes before that, or four of them could block one another for good.
    """
    roads, cars = rules.roads, rules.roads.cars
    slots = states[:, :-2].reshape(len(states), cars, -1)
    routes = np.rint(slots[..., 1] * (len(roads.routes) - 1)).astype(int)
    present = slots[..., 3:].sum(axis=2) > 0
    places_by_cell = np.zeros((len(roads.routes), len(roads.cells) + 1), int)
    places_by_cell[roads.route, roads.cell] = np.arange(len(roads.cell))
    places = places_by_cell[routes, slots[..., 3:].argmax(axis=2)] * present
    following = roads.following[places]
    here, ahead = roads.cell[places], np.where(following, roads.cell[following], -1)
    entries, progress = routes // roads.first_places.shape[1], roads.progress[places]

    # In each (games, cars, cars) array, the first car is the one asked about.
    behind = _same(entries, entries) & present[:, None] & (progress[:, None] < progress[..., None])
    room = progress - behind.sum(axis=2)
    ways_in = np.unique([roads.cell, roads.cell[roads.following]], axis=1)[1]
    on_crossing = (np.bincount(ways_in)[here] > 1) & present
    order = np.where(on_crossing, -1, room) * cars + np.arange(cars)
    rivals = _same(ahead, ahead) & present[:, None] & (following > 0)[..., None]
    brakes = (rivals & (order[:, None] < order[..., None])).any(axis=2)
    follows = _same(ahead, here)
    while (held_up := (follows & brakes[:, None]).any(axis=2) & ~brakes).any():
        brakes |= held_up
    return np.asarray(brakes, np.int64)


def _same(first: Whole, second: Whole) -> NDArray[np.bool_]:
    return np.asarray(first[..., None] == second[:, None])


def _towards(rules: PredatorPreyRules, cells: Whole, goals: Whole) -> Whole:
    return np.asarray(rules.distances[rules.destinations[cells], goals[..., None]].argmin(-1))


def head_for_prey(rules: PredatorPreyRules, states: Observations) -> Whole:
    """Each predator takes a shortest way, which is optimal. Gives actions (games, predators)."""
    cells = states[:, :-1].reshape(len(states), -1, len(rules.cells)).argmax(axis=2)
    return _towards(rules, cells[:, 1:], cells[:, :1])


class Searching:
    """Each predator searches alone. Its memory has a flag for each cell that it has seen.

    Until it sees the prey, it takes the first move of the three-move walk that shows the most new
    cells soonest. If no walk shows any, it heads for the nearest that it has not seen.
    """

    _MOVES_AHEAD = 3

    def __init__(self, rules: PredatorPreyRules) -> None:
        self._rules = rules
        cells, vision = np.array(rules.cells), rules.sizes.vision
        self._in_sight = np.abs(cells[:, None] - cells).max(axis=2) <= vision
        self._square = (2 * vision + 1) ** 2
        # (cells, walks, cells): for how many of its moves a walk from a cell has had each in sight.
        ends = np.arange(len(cells))[:, None]
        seen = np.zeros((len(cells), 1, len(cells)), bool)
        self._worth = seen.astype(np.float32)
        for _ in range(self._MOVES_AHEAD):
            ends = rules.destinations[ends, :4].reshape(len(cells), -1)
            seen = seen.repeat(4, axis=1) | self._in_sight[ends]
            self._worth = self._worth.repeat(4, axis=1) + seen

    def start(self, agent_index: int) -> NDArray[np.bool_]:
        return np.zeros((1, len(self._rules.cells)), bool)

    def respond(
        self, agent_index: int, memory: Any, observations: Observations, masks: Any = None
    ) -> tuple[Whole, Any]:
        square, rows = self._square, np.arange(len(observations))
        prey = observations[:, :square]
        visible = observations[:, 2 * square :].reshape(len(rows), square, -1).argmax(axis=2)
        here, sees_prey = visible[:, square // 2], prey.any(axis=1)
        memory = memory | self._in_sight[here]
        nearest = np.where(memory, np.inf, self._rules.distances[here]).argmin(axis=1)
        goals = np.where(sees_prey, visible[rows, prey.argmax(axis=1)], nearest)
        worth = np.zeros((len(rows), self._worth.shape[1]))
        for cell in np.unique(here):
            worth[here == cell] = ~memory[here == cell] @ self._worth[cell].T
        walking = ~sees_prey & worth.any(axis=1)
        first_moves = worth.argmax(axis=1) // 4 ** (self._MOVES_AHEAD - 1)
        return np.where(walking, first_moves, _towards(self._rules, here, goals)), memory
