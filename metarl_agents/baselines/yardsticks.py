"""The top of the score: optimal actions for a task that is known. And what all baselines share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from metarl_agents.interface import Spec, Step
from metarl_envs.checks import whole
from metarl_envs.tasks.records import Tasks

MAX_SETTING = 1e9
"""For a bonus's scale and a prior's mean: the agents compute in float32, and square them."""


def lanes(spec: Spec) -> int:
    """The number of tasks that a batched agent plays."""
    return whole("spec.num_tasks", spec.num_tasks, 1)


class Oracle:
    """Plays the policy that the family states for these tasks."""

    def __init__(self, spec: Spec, rng: Generator, tasks: Tasks) -> None:
        self._policy = spec.distribution.dynamics().optimal_policy(tasks)
        self._steps, self._earned = np.zeros(len(tasks), np.intp), np.zeros(len(tasks))

    def act(self, observation: Any) -> Any:
        return self._policy(observation, self._steps, self._earned)

    def observe(self, step: Step) -> None:
        self._steps = np.where(step.done, 0, self._steps + 1)
        self._earned = np.where(step.done, 0.0, self._earned + step.reward)
