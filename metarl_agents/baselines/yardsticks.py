"""The two ends of the score: uniform actions, and optimal ones for a task that is known."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from metarl_agents.interface import Agent, Spec, Step
from metarl_envs.checks import real, whole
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


class RandomChoice:
    def __init__(self, spec: Spec, rng: Generator) -> None:
        self._rng, self._lanes = rng, lanes(spec)
        self._num_actions = spec.distribution.dynamics().num_actions

    def act(self, observation: Any) -> NDArray[np.int64]:
        return self._rng.integers(self._num_actions, size=self._lanes)

    def observe(self, step: Step) -> None:
        """It learns nothing."""


class RandomVelocity:
    def __init__(self, spec: Spec, rng: Generator) -> None:
        self._rng = rng

    def act(self, observation: Any) -> NDArray[np.float32]:
        return self._rng.uniform(-MAX_SPEED, MAX_SPEED, (len(observation), 2)).astype(np.float32)

    def observe(self, step: Step) -> None:
        """It learns nothing."""


class Dithered:
    """Another agent, with a share `epsilon` of its actions replaced by uniform ones."""

    def __init__(self, agent: Agent, spec: Spec, rng: Generator, epsilon: float) -> None:
        self._agent, self._uniform, self._rng = agent, RandomChoice(spec, rng), rng
        self._epsilon = real("epsilon", epsilon, 0, 1)

    def act(self, observation: Any) -> NDArray[np.int64]:
        uniform = self._uniform.act(observation)
        explore = self._rng.random(len(uniform)) < self._epsilon
        return np.where(explore, uniform, self._agent.act(observation))

    def observe(self, step: Step) -> None:
        self._agent.observe(step)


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
