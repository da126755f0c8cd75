"""Agents for tasks that hide places, one after another, and pay only a step that ends on one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from metarl_agents.interface import Spec, Step
from metarl_envs.families.reading import read_tasks
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Floats, Task, Tasks

_DRAWS = 100_000
_ANGLES = 360
_UNSEEN = 1e-6
"""The prior count of a place that no draw has: it is searched last, but it is searched."""
_REFUTED = 50.0
"""What a contradiction takes from a log-weight. It is finite, as the angles are only a grid."""


@dataclass(frozen=True)
class Candidates:
    """Where each hidden place may be. The places are taken to be independent."""

    values: Floats
    """(candidates,), as a task holds them: cells of a room, or angles."""
    points: Floats
    """(candidates, 2)"""
    log_prior: Floats
    """(places, candidates)"""

    @classmethod
    def of(cls, distribution: Any) -> Candidates:
        dynamics = distribution.dynamics()
        count = getattr(dynamics, "num_states", _ANGLES)
        spacing = 1.0 if hasattr(dynamics, "num_states") else 2 * np.pi / count
        values, names = spacing * np.arange(count), list(dynamics.task_shapes)
        tasks = (Task({name: np.array(value) for name in names}) for value in values)
        points = [next(iter(dynamics.landmarks(task).values())) for task in tasks]
        drawn = read_tasks(dynamics, distribution.sample(generator(0, "baseline prior"), _DRAWS))
        nearest = (np.rint(drawn.arrays[name] / spacing).astype(np.intp) % count for name in names)
        counts = np.array([np.bincount(draws, minlength=count) for draws in nearest])
        return cls(values, np.array(points), np.log(counts + _UNSEEN))


class PosteriorSampling:
    """Heads for a place drawn from the posterior; draws again each episode, or when wrong."""

    def __init__(self, spec: Spec, rng: Generator) -> None:
        self._dynamics, self._rng = spec.distribution.dynamics(), rng
        self._candidates = Candidates.of(spec.distribution)
        self._tasks = np.arange(spec.num_tasks)
        self._log_weights = np.tile(self._candidates.log_prior, (len(self._tasks), 1, 1))
        self._guesses = self._drawn(self._log_weights)  # (tasks, places)
        self._finds = np.zeros(len(self._tasks), np.intp)  # in this episode
        self._steps = np.zeros(len(self._tasks), np.intp)

    def _drawn(self, log_weights: Floats) -> NDArray[np.intp]:
        noisy = log_weights + self._rng.gumbel(size=log_weights.shape)
        return np.asarray(noisy.argmax(-1))

    def act(self, observation: Any) -> Any:
        guessed = self._candidates.values[self._guesses.T]
        tasks = Tasks(dict(zip(self._dynamics.task_shapes, guessed, strict=True)))
        return self._dynamics.optimal_policy(tasks)(observation, self._steps, self._finds)

    def observe(self, step: Step) -> None:
        paid, places = step.reward > 0, self._guesses.shape[1]
        # A lone place pays at every step. Of several each pays once, and then nothing is left.
        sought = np.minimum(self._finds, places - 1)
        seeking = (self._finds < places) | (places == 1)
        x, y = self._dynamics.positions(step.next_observation).T
        xs, ys = self._candidates.points.T
        reach = getattr(self._dynamics, "goal_radius", 0.0)
        near = (x[:, None] - xs) ** 2 + (y[:, None] - ys) ** 2 <= reach**2
        refuted = (near != paid[:, None]) & seeking[:, None]
        self._log_weights[self._tasks, sought] -= _REFUTED * refuted
        again = refuted[self._tasks, self._guesses[self._tasks, sought]] | step.done
        self._guesses[again] = self._drawn(self._log_weights[again])
        self._finds = np.where(step.done, 0, self._finds + paid)
        self._steps = np.where(step.done, 0, self._steps + 1)


class BayesOptimal(PosteriorSampling):
    """Keeps to the family's best route until the goal is found, and from then on goes to it.

    Should the route end first, as it may on tasks that the prior rules out, it samples.
    """

    def __init__(self, spec: Spec, rng: Generator) -> None:
        super().__init__(spec, rng)
        route = spec.distribution.bayes_optimal_route(spec.episodes)
        if route is None:
            raise ValueError("the Bayes-optimal route is too long a search; try posterior-sampling")
        self._moves = iter([move for episode in route for move in episode])
        self._found = np.zeros(spec.num_tasks, np.bool_)

    def act(self, observation: Any) -> Any:
        actions, move = super().act(observation), next(self._moves, None)
        return actions if move is None else np.where(self._found, actions, move)

    def observe(self, step: Step) -> None:
        super().observe(step)
        self._found |= step.reward > 0
