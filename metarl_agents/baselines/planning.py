"""Backward induction in a batch of believed MDPs, in float32 with tasks as the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from metarl_agents.baselines.gamma import Floats

Expectation = Callable[[Floats], Floats]
"""From values (states, tasks) to their mean after each pair, (actions, states, tasks)."""

LOOKAHEAD = 20
_SHORTEST_STRETCH = 64


@dataclass(frozen=True)
class Model:
    rewards: Floats
    """(actions, states, tasks)"""
    weights: Floats
    """(actions, states, next states, tasks), or without the last axis if all tasks share them."""
    normaliser: Floats | None = None
    """(actions, states, tasks): turns each task's weights into probabilities. None if shared."""

    def expectation(self, values: Floats) -> Floats:
        """The mean of values (states, tasks) after each pair: (actions, states, tasks)."""
        if self.normaliser is None:
            return (self.weights.reshape(-1, len(values)) @ values).reshape(self.rewards.shape)
        expected: Floats = np.einsum("asnt,nt->ast", self.weights, values)
        expected *= self.normaliser
        return expected


def backward_induction(
    rewards: Floats, expectation: Expectation, values: Floats | None = None
) -> Iterator[Floats]:
    """Q-values (actions, states, tasks) for 1, 2, ... steps, after which come `values`, or 0."""
    q_values = rewards if values is None else expectation(values) + rewards
    while True:
        yield q_values
        q_values = expectation(q_values.max(axis=0))
        q_values += rewards


class Plan:
    """The exact Q-values of an episode of `steps` steps, to be read as the steps left run down.

    A long episode keeps only every √steps-th value, and works out each stretch between two of
    them again when it comes to it: twice the time, in memory that grows as √steps.
    """

    def __init__(self, rewards: Floats, expectation: Expectation, steps: int) -> None:
        self._stretch = max(_SHORTEST_STRETCH, math.isqrt(steps))
        self._starts: list[Floats | None] = [None]
        self._q_values: list[Floats] = []
        for q_values in islice(backward_induction(rewards, expectation), steps):
            if len(self._q_values) == self._stretch:
                self._starts.append(self._q_values[-1].max(axis=0))
                self._q_values = []
            self._q_values.append(q_values)
        if len(self._starts) > 1:  # otherwise the model, which is far larger, can be freed
            self._induction = partial(backward_induction, rewards, expectation)

    def q_values(self, left: int) -> Floats:
        """(actions, states, tasks), with `left` steps to go."""
        stretch, place = divmod(left - 1, self._stretch)
        if stretch < len(self._starts) - 1:
            del self._starts[stretch + 1 :]
            self._q_values = list(islice(self._induction(self._starts[stretch]), self._stretch))
        return self._q_values[place]


class RollingPlan:
    """Q-values under a model that changes at every step, for at most 2 × LOOKAHEAD sweeps a step.

    The next `LOOKAHEAD` steps are always planned in today's model, so a shorter episode is planned
    exactly. What lies beyond them is valued by the last plan of the whole episode, which is made
    again after every (steps left) / LOOKAHEAD steps.
    """

    def __init__(self) -> None:
        self._beyond: list[Floats] = []

    def q_values(self, model: Model, left: int) -> Floats:
        """(actions, states, tasks). Call it once a step."""
        far = left - LOOKAHEAD
        if far <= 0:
            self._beyond = []
        elif not self._beyond:
            sweeps = backward_induction(model.rewards, model.expectation)
            kept = islice(sweeps, far - math.ceil(far / LOOKAHEAD), far)
            self._beyond = [q_values.max(axis=0) for q_values in kept]
        values = self._beyond.pop() if self._beyond else None
        sweeps = backward_induction(model.rewards, model.expectation, values)
        return next(islice(sweeps, min(left, LOOKAHEAD) - 1, None))


def optimistic_expectation(model: Model, radius: Floats) -> Expectation:
    """`model.expectation` under the best transitions within an L1 distance `radius` of its own.

    The best choice moves radius / 2 of the mass from the worst states to the best one. With the
    values sorted, v(1) ≤ ... ≤ v(S), and C(k) the probability of the k worst states, that gives

        v(S) − Σ (v(k + 1) − v(k)) max(C(k) − radius / 2, 0).

    Here tasks come first, so that all the C(k) are one small matrix product for each task.
    """
    if model.normaliser is None:
        return model.expectation
    _, num_states, num_tasks = model.rewards.shape
    weights = model.weights * model.normaliser[:, :, None]
    rows = np.ascontiguousarray(weights.reshape(-1, num_states, num_tasks).T)  # (tasks, S, pairs)
    moved = np.ascontiguousarray(radius.reshape(-1, 1, num_tasks).T) / 2

    def expectation(values: Floats) -> Floats:
        ranked = np.sort(values.T, axis=1)
        among_worst = (values.T[:, None] <= ranked[:, :-1, None]).astype(np.float32)
        kept = among_worst @ rows
        kept -= moved
        np.maximum(kept, 0, out=kept)
        best: Floats = ranked[:, -1:] - (np.diff(ranked)[:, None] @ kept)[:, 0]
        return np.ascontiguousarray(best.T).reshape(model.rewards.shape)

    return expectation
