"""The roads and routes of the traffic junction's three levels, numbered as IC3Net's are."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

Cell = tuple[int, int]
"""A row, counted from the top, and a column."""
Corners = Sequence[Cell]
"""A route, as its first cell, the cells where it turns, and its last."""

# The routes from each entry on the top edge. Those from the other edges are these, rotated.
_ONE_WAY = [[(0, 3), (6, 3)]]
_TWO_WAY = [[(0, 6), (13, 6)], [(0, 6), (6, 6), (6, 0)], [(0, 6), (7, 6), (7, 13)]]
_WEST = [
    [(0, 4), (17, 4)],
    [(0, 4), (12, 4), (12, 0)],
    [(0, 4), (13, 4), (13, 17)],
    [(0, 4), (4, 4), (4, 0)],
    [(0, 4), (5, 4), (5, 17)],
    [(0, 4), (5, 4), (5, 12), (17, 12)],
    [(0, 4), (5, 4), (5, 13), (0, 13)],
]
_EAST = [
    [(0, 12), (17, 12)],
    [(0, 12), (12, 12), (12, 0)],
    [(0, 12), (13, 12), (13, 17)],
    [(0, 12), (4, 12), (4, 0)],
    [(0, 12), (4, 12), (4, 5), (0, 5)],
    [(0, 12), (4, 12), (4, 4), (17, 4)],
    [(0, 12), (5, 12), (5, 17)],
]


def _path(corners: Corners, side: int, quarter_turns: int) -> list[Cell]:
    """Every cell of a route, with the map turned clockwise."""
    path = [corners[0]]
    for start, end in pairwise(corners):
        down, right = np.sign(np.subtract(end, start)).tolist()
        while path[-1] != end:
            path.append((path[-1][0] + down, path[-1][1] + right))
    for _ in range(quarter_turns):
        path = [(column, side - 1 - row) for row, column in path]
    return path


class Roads:
    """A level. A car's `place` numbers its route and how far along it is; place 0 is no car.

    `cell`, `route`, `progress` and `following` are tables by place.
    """

    def __init__(
        self,
        side: int,
        cars: int,
        steps: int,
        arrival_chance: float,
        entries: Sequence[Sequence[Corners]],
        quarter_turns: Sequence[int],
    ) -> None:
        self.side, self.cars, self.steps, self.arrival_chance = side, cars, steps, arrival_chance
        self.routes = [
            _path(corners, side, turns)
            for routes, turns in zip(entries, quarter_turns, strict=True)
            for corners in routes
        ]
        self.cells = sorted({cell for path in self.routes for cell in path})
        numbers = {cell: number for number, cell in enumerate(self.cells)}
        places = [
            (numbers[cell], route, progress)
            for route, path in enumerate(self.routes)
            for progress, cell in enumerate(path)
        ]
        no_car = len(self.cells), 0, -1
        self.cell, self.route, self.progress = np.array([no_car, *places]).T.copy()
        goes_on = np.append(self.progress[1:] > 0, False)
        self.following = np.arange(1, len(goes_on) + 1) * goes_on
        self.moves = np.column_stack([self.following, range(len(goes_on))]).ravel()
        """Entry `2 * place + action`: where a car is after it goes (0) or brakes (1)."""
        self.first_places = np.flatnonzero(self.progress == 0).reshape(len(entries), -1)
        """(entries, routes from each)"""


LEVELS = {
    "easy": Roads(7, 5, 20, 0.3, [_ONE_WAY] * 2, [0, 3]),
    "medium": Roads(14, 10, 40, 0.2, [_TWO_WAY] * 4, [0, 2, 3, 1]),
    "hard": Roads(
        18,
        20,
        80,
        0.05,
        [_WEST, _EAST, _EAST, _WEST, _EAST, _WEST, _WEST, _EAST],
        [0, 0, 3, 3, 2, 2, 1, 1],
    ),
}
