"""The most that any agent can expect when one of several equally likely cells is the goal.

Until the goal is found an agent learns only where it is not, so a policy is one route. Once it is
found, nothing beats going there and staying. The best route is found by best-first search, with a
bound that never underrates a route, so the first one to be finished is optimal.
"""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from metarl_envs.checks import whole
from metarl_envs.families.grid.rules import GoalDynamics

MAX_GOALS, MAX_NODES = 32, 200_000
"""Past either the search gives up, after a few seconds at most."""


class Search(NamedTuple):
    value: float
    route: tuple[tuple[int, ...], ...]


class _Bounds:
    """Counts of paying steps, summed over the goals. A set of cells is a bit mask."""

    def __init__(self, dynamics: GoalDynamics, goals: tuple[int, ...]) -> None:
        self._horizon, self._goals = dynamics.horizon, goals
        rows, columns = np.divmod(np.arange(dynamics.num_states), dynamics.size)
        gaps = abs(rows[:, None] - rows[list(goals)]) + abs(columns[:, None] - columns[list(goals)])
        self._steps = np.maximum(gaps, 1).tolist()  # (cells, goals)
        self._nearest_first = [sorted(zip(row, goals, strict=True)) for row in self._steps]
        distances = zip(goals, self._steps[dynamics.start_cell or 0], strict=True)
        self.known = {goal: max(0, self._horizon + 1 - steps) for goal, steps in distances}
        """In an episode that begins with the goal known."""

    def rest_of_episode(self, cell: int, elapsed: int, unseen: int) -> int:
        """A cell is reached no sooner than its distance, and no two on the same step."""
        total, step = 0, 0
        for distance, goal in self._nearest_first[cell]:
            if unseen >> goal & 1:
                step = max(step + 1, distance)
                if elapsed + step > self._horizon:
                    break
                total += self._horizon + 1 - elapsed - step
        return total

    def later_episode(self, unseen: int) -> int:
        return sum(self.known[goal] for goal in self._goals if unseen >> goal & 1)


@lru_cache(maxsize=16)
def best_search(dynamics: GoalDynamics, goals: tuple[int, ...], episodes: int) -> Search | None:
    """The expected total reward and its route, or None if the room is too large to tell."""
    episodes, horizon = whole("episodes", episodes, 1), dynamics.horizon
    if len(goals) > MAX_GOALS or dynamics.start_cell is None:
        return None
    bounds, moves, start = (
        _Bounds(dynamics, goals),
        dynamics.successors.tolist(),
        dynamics.start_cell,
    )
    everywhere = sum(1 << goal for goal in goals)

    def children(time: int, cell: int, unseen: int) -> Iterator[tuple[int, int, int, int]]:
        """(move, next cell, cells still unseen, paying steps lost against knowing the goal)."""
        episode, elapsed = divmod(time + 1, horizon)
        before = bounds.rest_of_episode(cell, time % horizon, unseen)
        for move, after in enumerate(moves[cell]):
            left = unseen & ~(1 << after)
            gained = (left != unseen) * (horizon - time % horizon)
            if not elapsed:
                after = start
                gained -= (episode < episodes) * bounds.later_episode(left)
            if episode < episodes:
                gained += bounds.rest_of_episode(after, elapsed, left)
            yield move, after, left, before - gained

    best = bounds.rest_of_episode(start, 0, everywhere)
    best += (episodes - 1) * bounds.later_episode(everywhere)
    # Of equally promising routes the longest goes first, which finishes one soon.
    frontier: list[tuple[int, int, int, int, tuple[int, ...]]] = [(0, 0, start, everywhere, ())]
    settled: set[tuple[int, int, int]] = set()
    while len(settled) < MAX_NODES:
        lost, negative_time, cell, unseen, route = heapq.heappop(frontier)
        time = -negative_time
        if not unseen or time == episodes * horizon:
            paying, cost = (best - lost) / len(goals), dynamics.step_cost
            by_episode = tuple(route[first : first + horizon] for first in range(0, time, horizon))
            return Search(paying * (1 + cost) - episodes * horizon * cost, by_episode)
        if (time, cell, unseen) not in settled:
            settled.add((time, cell, unseen))
            for move, after, left, loss in children(time, cell, unseen):
                heapq.heappush(frontier, (lost + loss, -time - 1, after, left, (*route, move)))
    return None
