"""The two ends of the score: uniform actions, and optimal ones for a task that is known."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from metarl_agents.interface import Spec, Step
from metarl_envs.checks import whole
from metarl_envs.exact import optimal_q_values
from metarl_envs.families.navigation.rules import MAX_SPEED
from metarl_envs.tasks.records import Tasks

MAX_SETTING = 1e9
"""For a bonus's scale and a prior's mean: the agents compute in float32, and square them."""


def lanes(spec: Spec) -> int:
    """The number of tasks that a batched agent plays."""
    return whole("spec.num_tasks", spec.num_tasks, 1)


def states_of(observations: NDArray[np.float32], num_states: int) -> NDArray[np.intp]:
    """Which entry of each one-hot row is set; a product is quicker than argmax on short rows."""
    numbers = np.arange(num_states, dtype=np.float32)
    return (observations[:, :num_states] @ numbers).astype(np.intp)


class TabularOracle:
    def __init__(self, spec: Spec, rng: Generator, tasks: Tasks) -> None:
        self._policy = optimal_q_values(tasks, spec.horizon).argmax(axis=-1)  # (tasks, steps, S)
        self._tasks, self._step = np.arange(len(tasks)), 0

    def act(self, observation: Any) -> NDArray[np.intp]:
        states = states_of(observation, self._policy.shape[2])
        actions: NDArray[np.intp] = self._policy[self._tasks, self._step, states]
        return actions

    def observe(self, step: Step) -> None:
        self._step = (self._step + 1) % self._policy.shape[1]


class NavigationOracle:
    """Full speed along each axis until level with the goal, which minimises every distance."""

    def __init__(self, spec: Spec, rng: Generator, tasks: Tasks) -> None:
        self._goals = tasks.goal

    def act(self, observation: Any) -> NDArray[np.float32]:
        gap: NDArray[np.float64] = self._goals - observation[:, :2]
        return gap.clip(-MAX_SPEED, MAX_SPEED).astype(np.float32)

    def observe(self, step: Step) -> None:
        """It has nothing to learn."""
