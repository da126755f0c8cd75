"""The top of the score: optimal actions for a task that is known."""

from typing import Any

import numpy as np
from numpy.random import Generator

from metarl_agents.interface import Spec, Step
from metarl_envs.tasks.records import Tasks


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
