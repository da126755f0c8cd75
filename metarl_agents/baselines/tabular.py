"""Model-based agents for tabular MDPs. They share a posterior and differ in what they plan in."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.random import Generator

from metarl_agents.baselines.gamma import MAX_SETTING, Floats
from metarl_agents.baselines.planning import Model, Plan, RollingPlan
from metarl_agents.baselines.posterior import Indices, Posterior
from metarl_agents.baselines.prior import fit_prior
from metarl_agents.baselines.uniform import Dithered
from metarl_agents.interface import Agent, Spec, Step
from metarl_envs.checks import real, whole
from metarl_envs.families.one_hot import hot_index

Belief = Callable[[Posterior, int], Iterable[Model]]
"""From the posterior and the trial's steps so far, to the models to plan in."""

_FAILURE_PROBABILITY = 0.05
"""UCRL2's δ."""


class Planner:
    """Takes the action of highest Q-value in any model that it believes.

    It asks for those at each step, or else at the start of each episode.
    """

    def __init__(
        self,
        spec: Spec,
        rng: Generator,
        believed: Belief,
        every_step: bool = False,
        prior_mean: float | None = None,
    ) -> None:
        prior = fit_prior(spec.distribution)
        if prior_mean is not None:
            centre = real("prior_mean", prior_mean, -MAX_SETTING, MAX_SETTING)
            prior = replace(prior, reward_mean=np.full_like(prior.reward_mean, centre))
        self.posterior = Posterior(prior, spec.num_tasks, rng)
        self._believed, self._every_step = believed, every_step
        self._horizon = whole("spec.horizon", spec.horizon, 1)
        self._num_states, self._tasks = prior.groups.shape[1], np.arange(spec.num_tasks)
        self._left, self._elapsed = np.full(spec.num_tasks, self._horizon), 0
        self._models: list[Model] = []
        self._plans: list[Plan] = []
        self._rolling: defaultdict[int, RollingPlan] = defaultdict(RollingPlan)

    def act(self, observation: Any) -> Indices:
        places = hot_index(observation, self._num_states) * len(self._tasks) + self._tasks
        here = (table.reshape(len(table), -1).take(places, axis=1) for table in self._q_values())
        actions: Indices = reduce(np.maximum, here).argmax(axis=0)
        return actions

    def _q_values(self) -> list[Floats]:
        starting = self._left == self._horizon
        if not (self._every_step or self.posterior.prior.ends_early):  # all tasks keep in step
            if starting[0]:
                models = self._believed(self.posterior, self._elapsed)
                self._plans = [Plan(model, self._horizon) for model in models]
            return [plan.q_values(self._left[0]) for plan in self._plans]
        if self._every_step:
            self._models = list(self._believed(self.posterior, self._elapsed))
        elif starting.any():
            fresh = list(self._believed(self.posterior, self._elapsed))
            pairs = zip(fresh, self._models or fresh, strict=True)
            self._models = [new.where(starting, old) for new, old in pairs]
        return [
            self._rolling[n].q_values(model, self._left) for n, model in enumerate(self._models)
        ]

    def observe(self, step: Step) -> None:
        state = hot_index(step.observation, self._num_states)
        successor = hot_index(step.next_observation, self._num_states)
        self._left -= 1
        told: Any = True
        if self.posterior.prior.ends_early:
            successor[step.done] = self._num_states
            told = self._left > 0  # the last step does not show whether it would have ended
        self.posterior.update(state, step.action, step.reward, successor, told)
        self._left[step.done | (self._left == 0)] = self._horizon
        self._elapsed += 1


def greedy(spec: Spec, rng: Generator) -> Agent:
    """Plan in the posterior mean, afresh at every step."""
    return Planner(spec, rng, lambda posterior, elapsed: [posterior.mean()], every_step=True)


def epsilon_greedy(spec: Spec, rng: Generator, *, epsilon: float = 0.03) -> Agent:
    return Dithered(greedy(spec, rng), spec, rng, epsilon)


def psrl(spec: Spec, rng: Generator, *, prior_mean: float | None = None) -> Agent:
    """Osband et al. (2013): plan in one posterior sample for each episode.

    `prior_mean` centres the reward prior elsewhere than the distribution does.
    """
    return opsrl(spec, rng, samples=1, prior_mean=prior_mean)


def opsrl(
    spec: Spec, rng: Generator, *, samples: int = 6, prior_mean: float | None = None
) -> Agent:
    """Osband and Van Roy (2017): act on the highest Q-value of several posterior samples."""
    samples = whole("samples", samples, 1)
    return Planner(
        spec, rng, lambda posterior, elapsed: posterior.samples(rng, samples), prior_mean=prior_mean
    )


def ucrl2(spec: Spec, rng: Generator, *, scale: float = 0.025) -> Agent:
    """Jaksch et al. (2010), with both confidence radii scaled, around the posterior mean."""
    scale = real("scale", scale, 0, MAX_SETTING)

    def believed(posterior: Posterior, elapsed: int) -> list[Model]:
        num_actions, num_states, _ = posterior.visits.shape
        odds = 2 * num_actions * (elapsed + 1) / _FAILURE_PROBABILITY
        width = scale / np.sqrt(np.maximum(posterior.visits, 1))
        reward_radius = math.sqrt(3.5 * math.log(num_states * odds)) * posterior.prior.reward_scale
        model = posterior.mean(bonus=reward_radius * width)
        radius = math.sqrt(14 * num_states * math.log(odds)) * width
        return [replace(model, radius=radius)]

    return Planner(spec, rng, believed)


def beb(spec: Spec, rng: Generator, *, scale: float = 1.0) -> Agent:
    """Kolter and Ng (2009): plan in the posterior mean, with a bonus of scale / (1 + visits)."""
    scale = real("scale", scale, 0, MAX_SETTING)

    def believed(posterior: Posterior, elapsed: int) -> list[Model]:
        bonus = scale * posterior.prior.reward_scale / (1 + posterior.visits)
        return [posterior.mean(bonus)]

    return Planner(spec, rng, believed, every_step=True)


def bayes_index(spec: Spec, rng: Generator, *, scale: float = 0.8) -> Agent:
    """Plan in the posterior mean, with each reward raised by what learning about it is worth.

        bonus = scale × posterior sd × sqrt(log(1 + visits left / (1 + evidence)))

    Visits left are the trial's remaining steps shared among the states, and evidence counts the
    pair's observations and its prior. Like a finite-horizon Gittins index, it is 0 at the end.
    """
    scale = real("scale", scale, 0, MAX_SETTING)
    steps = spec.episodes * whole("spec.horizon", spec.horizon, 1)

    def believed(posterior: Posterior, elapsed: int) -> list[Model]:
        visits_left = max(0, steps - elapsed - 1) / posterior.visits.shape[1]
        evidence = posterior.evidence()
        variance = scale**2 * posterior.prior.noise_variance / evidence
        bonus = np.sqrt(variance * np.log1p(visits_left / (1 + evidence)))
        return [posterior.mean(bonus)]

    return Planner(spec, rng, believed, every_step=True)
