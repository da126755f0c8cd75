"""Returns, the linear feature baseline, and generalised advantage estimation (GAE).

Arrays are (tasks, steps, lanes), as in `Episodes`. Only the second axis, time, is special.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from metarl_agents.rl.rollouts import Episodes

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_RIDGE = 1e-5


def discounted_sums(values: Floats, discount: float, ends: Flags | None = None) -> Floats:
    """sums[t] = values[t] + discount × sums[t + 1]. Nothing is carried back to a step in `ends`."""
    sums = np.array(values, np.float64)
    for step in reversed(range(values.shape[1] - 1 if discount else 0)):
        later = discount * sums[:, step + 1]
        sums[:, step] += later if ends is None else np.where(ends[:, step], 0, later)
    return sums


def gae(
    rewards: Floats, values: Floats, discount: float, gae_lambda: float, ends: Flags | None = None
) -> Floats:
    """Σₖ (γλ)ᵏ δ[t + k], where δ[t] = r[t] + γ V[t + 1] − V[t] (Schulman et al. 2016).

    V is 0 after the last step and after a step in `ends`. Rewards and values must be 0 in padding.
    """
    errors = np.subtract(rewards, values, dtype=np.float64)
    later = discount * values[:, 1:]
    errors[:, :-1] += later if ends is None else np.where(ends[:, :-1], 0, later)
    return discounted_sums(errors, discount * gae_lambda, ends)


def linear_baseline(observations: NDArray[Any], returns: Floats, alive: Flags) -> Floats:
    """Each task's least-squares fit of `returns` on (o, o², t, t², t³, 1); 0 in the padding.

    These are the features of Duan et al. 2016 (arXiv 1604.06778), with t the step over 100.
    """
    tasks, steps, lanes = alive.shape
    seen = observations.reshape(tasks, steps * lanes, observations.shape[-1]).swapaxes(1, 2)
    squares = seen * seen
    times = (np.arange(steps) / 100).repeat(lanes) ** np.arange(4)[:, None]
    parts: list[NDArray[Any]] = [seen, np.broadcast_to(times, (tasks, *times.shape))]
    if not (squares == seen).all():  # The squares of 0s and 1s add nothing.
        parts.append(squares)
    features = np.empty((tasks, sum(part.shape[1] for part in parts), steps * lanes))
    np.concatenate(parts, axis=1, out=features)
    if not alive.all():
        features *= alive.reshape(tasks, 1, -1)
    # Fitting around the mean keeps the ridge from turning equal returns into unequal residuals.
    mean = _task_means(returns, alive)
    targets = ((returns - mean) * alive).reshape(tasks, -1, 1)
    rows = features.swapaxes(1, 2)
    if features.shape[1] <= features.shape[2]:
        fitted = rows @ _ridge_solve(features @ rows, features @ targets)
    else:  # X(XᵀX + λ)⁻¹Xᵀ = XXᵀ(XXᵀ + λ)⁻¹, the smaller system when features outnumber rows.
        gram = rows @ features
        fitted = gram @ _ridge_solve(gram, targets)
    values: Floats = (fitted.reshape(returns.shape) + mean) * alive
    return values


def normalised(advantages: Floats, alive: Flags, floor: Floats | float = 0.0) -> Floats:
    """Mean 0 and deviation 1 over each task's real steps; 0 in the padding.

    A task whose deviation is `floor` or less has no signal, and gets 0 everywhere.
    """
    centred = (advantages - _task_means(advantages, alive)) * alive
    deviation = np.sqrt(_task_means(centred**2, alive))
    scaled: Floats = centred / np.where(deviation > floor, deviation, np.inf)
    return scaled


def estimate_advantages(
    episodes: "Episodes",
    discount: float,
    gae_lambda: float,
    robust: bool = True,
    last_reward: bool = False,
) -> Floats:
    """GAE against each task's linear baseline, normalised within the task, for one episode a lane.

    `robust` guards the baseline in two ways. Where a task's episodes are equally long, a constant
    in the rewards says nothing, and is taken out first. Where a task has too few steps for so many
    features, the fit would absorb the effect of the actions, so it uses the time alone.

    With `last_reward`, the baseline also reads the reward of the step before. Where rewards vary
    smoothly with the state, that predicts the next one far better than a quadratic does.
    """
    observations, rewards, alive = episodes.observations, episodes.rewards, episodes.alive
    rounding = 1e-12 * np.abs(rewards).max((1, 2), keepdims=True)
    if robust:
        equally_long = (alive == alive[..., :1]).all((1, 2), keepdims=True)
        rewards = rewards - equally_long * alive * _task_means(rewards, alive)
        enough = alive.sum((1, 2)) >= 4 * observations.shape[-1]
        if not enough.any():
            observations = observations[..., :0]
        elif not enough.all():
            observations = observations * enough[:, None, None, None]
    if last_reward:
        before = np.zeros((*alive.shape, 2), np.float32)
        before[:, 0, :, 0], before[:, 1:, :, 1] = 1, normalised(rewards, alive, rounding)[:, :-1]
        observations = np.concatenate([observations, before], -1)
    values = linear_baseline(observations, discounted_sums(rewards, discount), alive)
    return normalised(gae(rewards, values, discount, gae_lambda), alive, rounding)


def _task_means(values: Floats, alive: Flags) -> Floats:
    means: Floats = (values * alive).sum((1, 2), keepdims=True) / alive.sum((1, 2), keepdims=True)
    return means


def _ridge_solve(gram: Floats, targets: Floats) -> Floats:
    # The second term keeps the ridge above rounding error when observations are very large.
    ridge = _RIDGE + 1e-12 * gram.diagonal(axis1=1, axis2=2)[..., None]
    return np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), targets).astype(np.float64)
