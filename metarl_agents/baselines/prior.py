"""A conjugate prior for any tabular distribution, fitted to draws from that distribution.

Transitions get a Dirichlet and reward means get normals, with matching moments. For TabularMDP
this recovers the true prior. The draws come from a stream of their own, never from a suite.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.baselines.gamma import Floats
from metarl_envs.checks import fits
from metarl_envs.families.reading import read_tasks
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Tasks

_DRAWS = 1024
"""Tasks drawn, unless they are so large that this would pass `_MOST_ENTRIES` numbers."""
_MOST_ENTRIES, _BATCH_ENTRIES, _SMALLEST_BATCH = 2**26, 2**22, 4
_LEAST_CONCENTRATION = 0.01
_LEAST_VARIANCE = 1e-4
"""As a share of the variance of all rewards, so that a surprise can always be learned."""


@dataclass(frozen=True)
class Prior:
    transitions: Floats
    """The mean, (actions, states, next states); a further next state is an early end."""
    concentration: float | None
    """The Dirichlet's total weight on a row; None if all tasks have the same transitions."""
    groups: NDArray[np.intp]
    """(actions, states). Pairs that pay alike in every task share a group, and so their data."""
    reward_mean: Floats
    """(groups,)"""
    reward_variance: Floats
    """(groups,)"""
    noise_variance: float
    reward_scale: float
    """The standard deviation of all reward means: the unit of exploration bonuses."""

    @property
    def ends_early(self) -> bool:
        return bool(self.transitions.shape[2] > self.transitions.shape[1])


def fit_prior(distribution: Any) -> Prior:
    """Fitted once for each distribution, unless a field such as a list makes it unhashable."""
    try:
        hash(distribution)
    except TypeError:
        return _fit.__wrapped__(distribution)
    return _fit(distribution)


@lru_cache(maxsize=4)
def _fit(distribution: Any) -> Prior:
    dynamics = distribution.dynamics()
    batches = _draw(distribution, dynamics.num_states**2 * dynamics.num_actions)
    first = next(batches)
    transitions, concentration = _fit_dirichlet(_outcomes(first))
    rewards = np.concatenate([first.rewards_mean, *(batch.rewards_mean for batch in batches)])
    rewards = rewards.swapaxes(1, 2).reshape(len(rewards), -1)
    groups, members = _tie(rewards)
    rewards = rewards[:, members]
    mean = _pooled_mean(rewards)
    scale = float(rewards.std()) or 1.0
    floor = _LEAST_VARIANCE * scale**2
    if getattr(dynamics, "bernoulli", False):
        noise = (rewards * (1 - rewards)).mean()
    else:
        noise = getattr(dynamics, "reward_std", 0.0) ** 2 + _spread_by_next_state(first)
    return Prior(
        transitions=np.ascontiguousarray(transitions.swapaxes(0, 1), np.float32),
        concentration=concentration,
        groups=groups.reshape(dynamics.num_actions, dynamics.num_states),
        reward_mean=mean.astype(np.float32),
        reward_variance=np.maximum(_pooled_mean((rewards - mean) ** 2), floor).astype(np.float32),
        noise_variance=max(float(noise), floor / 100),
        reward_scale=scale,
    )


def _draw(distribution: Any, entries: int) -> Iterator[Tasks]:
    size = min(max(_BATCH_ENTRIES // entries, _SMALLEST_BATCH), _DRAWS)
    fits("the tasks that a baseline fits its prior to", size * entries)
    rng, dynamics = generator(0, "baseline prior"), distribution.dynamics()
    for _ in range(0, min(_DRAWS, max(1, _MOST_ENTRIES // entries)), size):
        tasks = read_tasks(dynamics, distribution.sample(rng, size))
        yield tasks if "transitions" in tasks.arrays else _tabulated(dynamics, tasks)


def _tabulated(dynamics: Any, tasks: Tasks) -> Tasks:
    """Tasks that share their moves, by taking every move in every state."""
    pairs = np.indices((len(tasks), dynamics.num_states, dynamics.num_actions))
    successors, rewards, _ = dynamics.step(dynamics.tables(tasks), *pairs, None)
    moves = np.eye(dynamics.num_states)[successors[0]]
    shape = (len(tasks), *moves.shape)
    return Tasks({"transitions": np.broadcast_to(moves, shape), "rewards_mean": rewards})


def _outcomes(tasks: Tasks) -> NDArray[np.float64]:
    """The transitions, with all that end an episode gathered in a further next state."""
    if "terminal" not in tasks.arrays:
        return tasks.transitions
    ending = tasks.transitions * tasks.terminal
    return np.concatenate([tasks.transitions - ending, ending.sum(-1, keepdims=True)], axis=-1)


def _spread_by_next_state(tasks: Tasks) -> float:
    """The variance that a reward gets from where the step leads: noise, to a model of pairs."""
    if "rewards_next" not in tasks.arrays:
        return 0.0
    squares = (tasks.rewards_next - tasks.rewards_mean[..., None]) ** 2
    return float((tasks.transitions * squares).sum(axis=-1).mean())


def _fit_dirichlet(draws: NDArray[np.float64]) -> tuple[NDArray[np.float64], float | None]:
    """The mean m and total weight c of a Dirichlet, whose variance is m (1 − m) / (c + 1)."""
    if (draws == draws[0]).all():
        return draws[0], None
    mean = _pooled_mean(draws)
    mean /= mean.sum(axis=-1, keepdims=True)
    variance = ((draws - mean) ** 2).mean(axis=0)
    concentration = (mean * (1 - mean)).sum() / variance.sum() - 1
    return mean, max(float(concentration), _LEAST_CONCENTRATION)


def _pooled_mean(draws: NDArray[np.float64]) -> NDArray[np.float64]:
    """Means over draws, made equal where they differ by little more than their sampling error."""
    mean: NDArray[np.float64] = draws.mean(axis=0)
    varies = (draws != draws[0]).any(axis=0)
    if varies.any() and mean[varies].var() < 2 * draws.var(axis=0)[varies].mean() / len(draws):
        mean[varies] = mean[varies].mean()
    return mean


def _tie(rewards: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The group of each column, and a member of each group.

    Columns that are constant, or come from few draws, may be equal by chance, and stay apart.
    """
    varies = (rewards != rewards[0]).any(axis=0) & (len(rewards) >= _DRAWS)
    first: dict[bytes | int, int] = {}
    leaders = [
        first.setdefault(column.tobytes() if varies[pair] else pair, pair)
        for pair, column in enumerate(rewards.T)
    ]
    members, groups = np.unique(leaders, return_inverse=True)
    return groups, members
