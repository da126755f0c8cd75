"""Advantages: a linear feature baseline for each task, and generalised advantage estimation.

Arrays are (tasks, steps, episodes), as in `Episodes`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.maml.rollouts import Episodes

Floats = NDArray[np.float64]

_RIDGE = 1e-5


def discounted_sums(values: Floats, discount: float) -> Floats:
    """sums[t] = values[t] + discount × sums[t + 1]."""
    sums = values.copy()
    for step in reversed(range(values.shape[1] - 1)):
        sums[:, step] += discount * sums[:, step + 1]
    return sums


def linear_baseline(episodes: Episodes, returns: Floats) -> Floats:
    """Each task's least-squares fit of `returns` on (o, o², t, t², t³, 1); 0 in the padding.

    These are the features of Duan et al. 2016 (arXiv 1604.06778), with t the step over 100.
    """
    tasks, steps, count = episodes.alive.shape
    alive = episodes.alive.reshape(tasks, 1, -1)
    observations = episodes.observations.reshape(tasks, steps * count, -1).swapaxes(1, 2)
    squares = observations * observations
    times = (np.arange(steps) / 100).repeat(count) ** np.arange(4)[:, None]
    parts: list[NDArray[Any]] = [observations, np.broadcast_to(times, (tasks, *times.shape))]
    if not (squares == observations).all():  # The squares of 0s and 1s add nothing.
        parts.append(squares)
    features = np.empty((tasks, sum(part.shape[1] for part in parts), steps * count))
    np.concatenate(parts, axis=1, out=features)
    if not alive.all():
        features *= alive
    # Fitting around the mean keeps the ridge from turning equal returns into unequal residuals.
    mean = _task_means(returns, episodes.alive)
    targets = ((returns - mean) * episodes.alive).reshape(tasks, -1, 1)
    rows = features.swapaxes(1, 2)
    if features.shape[1] <= features.shape[2]:
        fitted = rows @ _ridge_solve(features @ rows, features @ targets)
    else:  # X(XᵀX + λ)⁻¹Xᵀ = XXᵀ(XXᵀ + λ)⁻¹, the smaller system when features outnumber rows.
        gram = rows @ features
        fitted = gram @ _ridge_solve(gram, targets)
    values: Floats = (fitted.reshape(returns.shape) + mean) * episodes.alive
    return values


def estimate_advantages(episodes: Episodes, discount: float, gae_lambda: float) -> Floats:
    """GAE(λ), scaled to mean 0 and deviation 1 over each task's real steps; 0 in the padding."""
    values = linear_baseline(episodes, discounted_sums(episodes.rewards, discount))
    errors = episodes.rewards - values
    errors[:, :-1] += discount * values[:, 1:]
    advantages = discounted_sums(errors, discount * gae_lambda)
    centred = (advantages - _task_means(advantages, episodes.alive)) * episodes.alive
    normalised: Floats = centred / (np.sqrt(_task_means(centred**2, episodes.alive)) + 1e-8)
    return normalised


def _task_means(values: Floats, alive: NDArray[np.bool_]) -> Floats:
    means: Floats = values.sum((1, 2), keepdims=True) / alive.sum((1, 2), keepdims=True)
    return means


def _ridge_solve(gram: Floats, targets: Floats) -> Floats:
    # The second term keeps the ridge above rounding error when observations are very large.
    ridge = _RIDGE + 1e-12 * gram.diagonal(axis1=1, axis2=2)[..., None]
    return np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), targets).astype(np.float64)
