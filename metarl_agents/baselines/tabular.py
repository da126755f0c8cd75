"""Model-based agents for tabular MDPs. They share a posterior and differ in what they plan in."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.random import Generator

from metarl_agents.baselines.gamma import Floats
from metarl_agents.baselines.planning import Model, Plan, RollingPlan, optimistic_expectation
from metarl_agents.baselines.posterior import Indices, Posterior
from metarl_agents.baselines.prior import fit_prior
from metarl_agents.baselines.uniform import Dithered
from metarl_agents.baselines.yardsticks import MAX_SETTING, lanes, states_of
from metarl_agents.interface import Agent, Spec, Step
from metarl_envs.checks import real, whole

Rule = Callable[[Posterior, int, int], list[Floats]]
"""From the posterior, the steps left in the episode and the steps so far, to tables of Q-values."""

_FAILURE_PROBABILITY = 0.05
"""UCRL2's δ."""


class Planner:
    """Keeps a posterior, and takes the action of highest Q-value in any of `q_values`' tables."""

    def __init__(
        self, spec: Spec, rng: Generator, q_values: Rule, prior_mean: float | None = None
    ) -> None:
        prior = fit_prior(spec.distribution)
        if prior_mean is not None:
            centre = real("prior_mean", prior_mean, -MAX_SETTING, MAX_SETTING)
            prior = replace(prior, reward_mean=np.full_like(prior.reward_mean, centre))
        self.posterior = Posterior(prior, lanes(spec), rng)
        self._q_values, self._horizon = q_values, spec.horizon
        self._num_states, self._tasks = prior.groups.shape[1], np.arange(lanes(spec))
        self._elapsed = 0

    def act(self, observation: Any) -> Indices:
        left = self._horizon - self._elapsed % self._horizon
        places = states_of(observation, self._num_states) * len(self._tasks) + self._tasks
        tables = self._q_values(self.posterior, left, self._elapsed)
        here = (table.reshape(len(table), -1).take(places, axis=1) for table in tables)
        actions: Indices = reduce(np.maximum, here).argmax(axis=0)
        return actions

    def observe(self, step: Step) -> None:
        state = states_of(step.observation, self._num_states)
        successor = states_of(step.next_observation, self._num_states)
        self.posterior.update(state, step.action, step.reward, successor)
        self._elapsed += 1


def _every_step(believed: Callable[[Posterior, int], Model]) -> Rule:
    """Plan again at each step, in the model given by the posterior and the steps so far."""
    plan = RollingPlan()
    return lambda posterior, left, elapsed: [plan.q_values(believed(posterior, elapsed), left)]


def _every_episode(spec: Spec, planned: Callable[[Posterior, int], Iterable[Plan]]) -> Rule:
    """Keep to the plans made at the start of the episode."""
    plans: list[Plan] = []

    def rule(posterior: Posterior, left: int, elapsed: int) -> list[Floats]:
        if left == spec.horizon:
            plans.clear()
            plans.extend(planned(posterior, elapsed))
        return [plan.q_values(left) for plan in plans]

    return rule


def greedy(spec: Spec, rng: Generator) -> Agent:
    """Plan in the posterior mean, afresh at every step."""
    return Planner(spec, rng, _every_step(lambda posterior, elapsed: posterior.mean()))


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

    def planned(posterior: Posterior, elapsed: int) -> Iterator[Plan]:
        for model in posterior.samples(rng, samples):
            yield Plan(model.rewards, model.expectation, spec.horizon)

    return Planner(spec, rng, _every_episode(spec, planned), prior_mean)


def ucrl2(spec: Spec, rng: Generator, *, scale: float = 0.025) -> Agent:
    """Jaksch et al. (2010), with both confidence radii scaled, around the posterior mean."""
    scale = real("scale", scale, 0, MAX_SETTING)

    def planned(posterior: Posterior, elapsed: int) -> list[Plan]:
        num_actions, num_states, _ = posterior.visits.shape
        odds = 2 * num_actions * (elapsed + 1) / _FAILURE_PROBABILITY
        width = scale / np.sqrt(np.maximum(posterior.visits, 1))
        reward_radius = math.sqrt(3.5 * math.log(num_states * odds)) * posterior.prior.reward_scale
        model = posterior.mean(bonus=reward_radius * width)
        radius = math.sqrt(14 * num_states * math.log(odds)) * width
        return [Plan(model.rewards, optimistic_expectation(model, radius), spec.horizon)]

    return Planner(spec, rng, _every_episode(spec, planned))


def beb(spec: Spec, rng: Generator, *, scale: float = 1.0) -> Agent:
    """Kolter and Ng (2009): plan in the posterior mean, with a bonus of scale / (1 + visits)."""
    scale = real("scale", scale, 0, MAX_SETTING)

    def believed(posterior: Posterior, elapsed: int) -> Model:
        bonus = scale * posterior.prior.reward_scale / (1 + posterior.visits)
        return posterior.mean(bonus)

    return Planner(spec, rng, _every_step(believed))


def bayes_index(spec: Spec, rng: Generator, *, scale: float = 0.8) -> Agent:
    """Plan in the posterior mean, with each reward raised by what learning about it is worth.

        bonus = scale × posterior sd × sqrt(log(1 + visits left / (1 + evidence)))

    Visits left are the trial's remaining steps shared among the states, and evidence counts the
    pair's observations and its prior. Like a finite-horizon Gittins index, it is 0 at the end.
    """
    scale = real("scale", scale, 0, MAX_SETTING)

    def believed(posterior: Posterior, elapsed: int) -> Model:
        visits_left = (spec.episodes * spec.horizon - elapsed - 1) / posterior.visits.shape[1]
        evidence = posterior.evidence()
        variance = scale**2 * posterior.prior.noise_variance / evidence
        bonus = np.sqrt(variance * np.log1p(visits_left / (1 + evidence)))
        return posterior.mean(bonus)

    return Planner(spec, rng, _every_step(believed))
