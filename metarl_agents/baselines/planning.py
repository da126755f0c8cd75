"""Backward induction in a batch of believed MDPs, in float32 with tasks as the last axis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metarl_agents.baselines.gamma import Floats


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
    rewards: Floats, expectation: Callable[[Floats], Floats], steps: int
) -> list[Floats]:
    """Q-values (actions, states, tasks) for 1, 2, ... `steps` steps left."""
    q_values = [rewards]
    for _ in range(steps - 1):
        q_value = expectation(q_values[-1].max(axis=0))
        q_value += rewards
        q_values.append(q_value)
    return q_values


def plan(model: Model, steps: int) -> list[Floats]:
    return backward_induction(model.rewards, model.expectation, steps)


def optimistic_expectation(model: Model, radius: Floats) -> Callable[[Floats], Floats]:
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
