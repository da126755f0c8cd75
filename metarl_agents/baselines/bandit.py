"""Agents for Bernoulli bandits. Each pulls the arm of highest index, from a uniform prior."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from metarl_agents.baselines.gamma import MAX_SETTING, Floats, gamma_sampler
from metarl_agents.baselines.gittins import MAX_HORIZON, MAX_PULLS, gittins_indices
from metarl_agents.baselines.uniform import Dithered
from metarl_agents.interface import Agent, Spec, Step
from metarl_envs.checks import real, whole


class Arms:
    """Keeps the counts, (tasks, arms), and acts on `index(self)`."""

    def __init__(self, spec: Spec, rng: Generator, index: Callable[[Arms], Floats]) -> None:
        shape = (spec.num_tasks, spec.distribution.dynamics().num_actions)
        self.successes: Floats = np.zeros(shape, np.float32)
        self.pulls: Floats = np.zeros(shape, np.float32)
        self.elapsed = 0
        self._index = index
        self._first_arms = np.arange(shape[0]) * shape[1]
        # Ties go to the first arm, so each task lists its arms in an order of its own.
        self._order = rng.permuted(np.broadcast_to(np.arange(shape[1]), shape), axis=1)
        self._place = self._order.argsort(axis=1)

    def act(self, observation: Any) -> NDArray[np.intp]:
        places: NDArray[np.intp] = self._first_arms + self._index(self).argmax(axis=1)
        return self._order.take(places)

    def observe(self, step: Step) -> None:
        pulled = self._first_arms + self._place.take(self._first_arms + step.action)
        self.successes.ravel()[pulled] += step.reward
        self.pulls.ravel()[pulled] += 1
        self.elapsed += 1

    def means(self) -> Floats:
        return (self.successes + 1) / (self.pulls + 2)

    def look_up(self, table: Floats) -> Floats:
        """Each arm's entry of a table over [pulls, successes]."""
        return table.take((self.pulls * len(table) + self.successes).astype(np.intp))


def greedy(spec: Spec, rng: Generator) -> Agent:
    return Arms(spec, rng, Arms.means)


def epsilon_greedy(spec: Spec, rng: Generator, *, epsilon: float = 0.05) -> Agent:
    return Dithered(greedy(spec, rng), spec, rng, epsilon)


def ucb1(spec: Spec, rng: Generator, *, scale: float = 0.2) -> Agent:
    """Auer et al. (2002): mean + scale sqrt(2 log t / pulls), from one success and one failure."""
    scale = real("scale", scale, 0, MAX_SETTING)

    def index(arms: Arms) -> Floats:
        spread = 2 * scale**2 * math.log(arms.elapsed + 1)
        bonus: Floats = np.sqrt(spread / (arms.pulls + 2))
        return arms.means() + bonus

    return Arms(spec, rng, index)


def _beta_sampler(arms: Arms, rng: Generator) -> Callable[[], Floats]:
    wins = gamma_sampler(1.0, arms.successes, rng)
    losses = gamma_sampler(1.0, arms.pulls - arms.successes, rng)

    def draw() -> Floats:
        won = wins()
        return won / (won + losses())

    return draw


def thompson(spec: Spec, rng: Generator) -> Agent:
    return Arms(spec, rng, lambda arms: _beta_sampler(arms, rng)())


def optimistic_thompson(spec: Spec, rng: Generator, *, samples: int = 10) -> Agent:
    """As in Duan et al. (2016): of several posterior samples, keep the one of highest density."""
    samples = whole("samples", samples, 1)

    def index(arms: Arms) -> Floats:
        draw, failures = _beta_sampler(arms, rng), arms.pulls - arms.successes
        kept = np.empty_like(failures)
        highest = np.full_like(failures, -np.inf)
        for _ in range(samples):
            means = draw()
            density = arms.successes * np.log(means) + failures * np.log(
                np.float32(1 + 1e-7) - means
            )
            kept = np.where(density > highest, means, kept)
            np.maximum(highest, density, out=highest)
        return kept

    return Arms(spec, rng, index)


def _pulls(spec: Spec) -> int:
    return whole("the pulls of an agent with Gittins indices", spec.episodes, 1, MAX_PULLS)


def gittins(spec: Spec, rng: Generator, *, horizon_share: float = 0.7) -> Agent:
    """Gittins (1979), for the discount whose effective horizon is that share of the trial."""
    horizon = real("horizon_share", horizon_share, 0, 10) * _pulls(spec)
    table = gittins_indices(spec.episodes, min(1 + horizon, MAX_HORIZON))
    return Arms(spec, rng, lambda arms: arms.look_up(table))


def bayes_index(spec: Spec, rng: Generator, *, horizon_share: float = 1.0) -> Agent:
    """Gittins indices whose effective horizon shrinks to that share of the pulls still to come.

    So it explores early and is greedy on the last pull. Tables are kept for horizons that are
    powers of two, and the index is interpolated between them.
    """
    share, pulls = real("horizon_share", horizon_share, 0, 10), _pulls(spec)

    def index(arms: Arms) -> Floats:
        horizon = min(1 + share * (pulls - arms.elapsed - 1), MAX_HORIZON)
        weight, power = math.modf(math.log2(horizon))
        shorter, longer = (arms.look_up(gittins_indices(pulls, 2 ** (power + n))) for n in (0, 1))
        return shorter + np.float32(weight) * (longer - shorter)

    return Arms(spec, rng, index)
