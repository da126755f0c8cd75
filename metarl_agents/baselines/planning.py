"""Backward induction in a batch of believed MDPs, in float32 with tasks as the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from metarl_agents.baselines.gamma import Floats

Expectation = Callable[[Floats], Floats]
"""From values (states, tasks) to their mean after each pair, (actions, states, tasks)."""

LOOKAHEAD = 20
_FARTHEST = 1_000
_SHORTEST_STRETCH = 64


@dataclass(frozen=True)
class Model:
    rewards: Floats
    """(actions, states, tasks)"""
    weights: Floats
    """(actions, states, next states, tasks), or without the last axis if all tasks share them.

    Where episodes can end early, one further next state stands for the end.
    """
    normaliser: Floats | None = None
    """(actions, states, tasks): turns each task's weights into probabilities. None if shared."""
    radius: Floats | None = None
    """(actions, states, tasks): plan with the best transitions within this L1 distance."""

    def expectation(self, values: Floats) -> Floats:
        """The mean of values (states, tasks) after each pair: (actions, states, tasks)."""
        if len(values) < self.weights.shape[2]:
            values = np.concatenate([values, np.zeros_like(values[:1])])
        if self.normaliser is None:
            return (self.weights.reshape(-1, len(values)) @ values).reshape(self.rewards.shape)
        if self.radius is not None:
            return self._optimistic(values)
        expected: Floats = np.einsum("asnt,nt->ast", self.weights, values)
        expected *= self.normaliser
        return expected

    @cached_property
    def _optimistic(self) -> Expectation:
        assert self.normaliser is not None and self.radius is not None
        return optimistic_expectation(self.weights * self.normaliser[:, :, None], self.radius)

    def where(self, tasks: NDArray[np.bool_], other: Model) -> Model:
        """This model for those of the tasks, and `other` for the rest."""
        names = ["rewards", *(("weights", "normaliser", "radius") * (self.normaliser is not None))]
        ours = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        return replace(self, **{k: np.where(tasks, v, getattr(other, k)) for k, v in ours.items()})


def backward_induction(model: Model, values: Floats | None = None) -> Iterator[Floats]:
    """Q-values (actions, states, tasks) for 1, 2, ... steps, after which come `values`, or 0."""
    q_values = model.rewards if values is None else model.expectation(values) + model.rewards
    while True:
        yield q_values
        q_values = model.expectation(q_values.max(axis=0))
        q_values += model.rewards


class Plan:
    """The exact Q-values of an episode of `steps` steps, to be read as the steps left run down.

    A long episode keeps only every √steps-th value, and works out each stretch between two of
    them again when it comes to it: twice the time, in memory that grows as √steps.
    """

    def __init__(self, model: Model, steps: int) -> None:
        self._stretch = max(_SHORTEST_STRETCH, math.isqrt(steps))
        self._starts: list[Floats | None] = [None]
        self._q_values: list[Floats] = []
        for q_values in islice(backward_induction(model), steps):
            if len(self._q_values) == self._stretch:
                self._starts.append(self._q_values[-1].max(axis=0))
                self._q_values = []
            self._q_values.append(q_values)
        if len(self._starts) > 1:  # otherwise the model, which is far larger, can be freed
            self._model = model

    def q_values(self, left: int) -> Floats:
        """(actions, states, tasks), with `left` steps to go."""
        stretch, place = divmod(left - 1, self._stretch)
        if stretch < len(self._starts) - 1:
            del self._starts[stretch + 1 :]
            sweeps = backward_induction(self._model, self._starts[stretch])
            self._q_values = list(islice(sweeps, self._stretch))
        return self._q_values[place]


class RollingPlan:
    """Q-values under a model that changes at every step, for about 2 × LOOKAHEAD sweeps a step.

    The next `LOOKAHEAD` steps are always planned in today's model, so a shorter episode is planned
    exactly. Up to 1,000 steps beyond them are valued by an earlier plan, which is made again as
    often as a further `LOOKAHEAD` sweeps a step allow.
    """

    def __init__(self) -> None:
        self._beyond: Floats = np.empty(0, np.float32)  # (steps, states, tasks), from 0 steps
        self._age = 0

    def q_values(self, model: Model, left: NDArray[np.intp]) -> Floats:
        """(actions, states, tasks), with `left` (tasks,) steps to go. Call it once a step."""
        near, values = np.minimum(left, LOOKAHEAD), None
        far = np.minimum(left - near, _FARTHEST)
        if depth := int(far.max()):
            self._age += 1
            if depth >= len(self._beyond) or depth <= self._age * LOOKAHEAD:
                self._age, self._beyond = 0, np.zeros((depth + 1, *model.rewards.shape[1:]), "f4")
                for row, q_values in zip(self._beyond[1:], backward_induction(model), strict=False):
                    q_values.max(axis=0, out=row)
            values = np.ascontiguousarray(self._beyond[far, :, np.arange(len(far))].T)
        fewest = int(near.min())
        sweeps = islice(backward_induction(model, values), fewest - 1, int(near.max()))
        chosen = next(sweeps)
        for steps, q_values in enumerate(sweeps, fewest + 1):
            chosen = np.where(near >= steps, q_values, chosen)
        return chosen


def optimistic_expectation(transitions: Floats, radius: Floats) -> Expectation:
    """Under the best transitions within an L1 distance `radius` of those given, (A, S, S, tasks).

    The best choice moves radius / 2 of the mass from the worst states to the best one. With the
    values sorted, v(1) ≤ ... ≤ v(S), and C(k) the probability of the k worst states, that gives

        v(S) − Σ (v(k + 1) − v(k)) max(C(k) − radius / 2, 0).

    Here tasks come first, so that all the C(k) are one small matrix product for each task.
    """
    *_, num_states, num_tasks = transitions.shape
    # (tasks, S, pairs)
    rows = np.ascontiguousarray(transitions.reshape(-1, num_states, num_tasks).T)
    moved = np.ascontiguousarray(radius.reshape(-1, 1, num_tasks).T) / 2

    def expectation(values: Floats) -> Floats:
        ranked = np.sort(values.T, axis=1)
        among_worst = (values.T[:, None] <= ranked[:, :-1, None]).astype(np.float32)
        kept = among_worst @ rows
        kept -= moved
        np.maximum(kept, 0, out=kept)
        best: Floats = ranked[:, -1:] - (np.diff(ranked)[:, None] @ kept)[:, 0]
        return np.ascontiguousarray(best.T).reshape(radius.shape)

    return expectation
