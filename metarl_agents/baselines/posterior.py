"""Beliefs about a batch of tabular MDPs, updated a step at a time.

Tasks are the last axis of every array, so that each operation runs along long contiguous rows.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from metarl_agents.baselines.gamma import Floats, gamma_sampler
from metarl_agents.baselines.planning import Model
from metarl_agents.baselines.prior import Prior
from metarl_envs.checks import fits

Indices = NDArray[np.intp]

_TIE_BREAK = 1e-4
"""Prior means are jittered by this many reward scales, so that ties are broken at random."""


class Posterior:
    """Dirichlet transitions and normal reward means, for `num_tasks` tasks."""

    def __init__(self, prior: Prior, num_tasks: int, rng: Generator) -> None:
        self.prior = prior
        self._tasks = np.arange(num_tasks)
        pairs, groups = (*prior.groups.shape, num_tasks), (len(prior.reward_mean), num_tasks)
        self.visits = np.zeros(pairs, np.float32)
        """(actions, states, tasks)"""

        self._weights = prior.transitions
        if prior.concentration is not None:
            fits("the posterior", prior.transitions.size * num_tasks)
            self._prior_weights = (prior.concentration * prior.transitions)[..., None]
            self._weights = self._prior_weights.repeat(num_tasks, axis=-1)

        # The prior counts as this many observations of its own mean.
        evidence = (prior.noise_variance / prior.reward_variance)[:, None]
        self._evidence = evidence.repeat(num_tasks, axis=-1)
        jitter = _TIE_BREAK * prior.reward_scale * rng.random(groups, np.float32)
        self._reward_mean = prior.reward_mean[:, None] + jitter

    def update(
        self,
        state: Indices,
        action: Indices,
        reward: Floats,
        successor: Indices,
        told: NDArray[np.bool_] | bool = True,
    ) -> None:
        """A step that is not `told` counts only for its reward."""
        _, num_states, num_tasks = self.visits.shape
        pair = action * num_states + state
        self.visits.ravel()[pair * num_tasks + self._tasks] += told
        if self.prior.concentration is not None:
            row = pair * self._weights.shape[2]
            self._weights.ravel()[(row + successor) * num_tasks + self._tasks] += told
        group = self.prior.groups.take(pair) * num_tasks + self._tasks
        evidence, mean = self._evidence.take(group) + 1, self._reward_mean.take(group)
        self._evidence.ravel()[group] = evidence
        self._reward_mean.ravel()[group] = mean + (reward - mean) / evidence

    def evidence(self) -> Floats:
        """Observations of each pair's reward, the prior's share included: (A, S, tasks)."""
        return self._evidence[self.prior.groups]

    def mean(self, bonus: Floats | float = 0.0) -> Model:
        """The posterior mean MDP, with a bonus on its rewards."""
        rewards = self._reward_mean[self.prior.groups] + bonus
        if self.prior.concentration is None:
            return Model(rewards, self._weights)
        return Model(rewards, self._weights, 1 / (self.visits + self.prior.concentration))

    def samples(self, rng: Generator, count: int) -> Iterator[Model]:
        """Independent draws of each task's MDP."""
        spread = np.sqrt(self.prior.noise_variance / self._evidence)
        known = self.prior.concentration is None
        if not known:
            counts = np.rint(self._weights - self._prior_weights)
            lowest, highest = float(self._prior_weights.min()), float(self._prior_weights.max())
            draw = gamma_sampler(lowest if lowest == highest else self._prior_weights, counts, rng)
        for _ in range(count):
            means = self._reward_mean + spread * rng.standard_normal(spread.shape, np.float32)
            rewards = means[self.prior.groups]
            if known:
                yield Model(rewards, self._weights)
            else:
                weights = draw()
                yield Model(rewards, weights, 1 / weights.sum(axis=2))
