"""Expected undiscounted returns of one episode, by backward induction, batched over tasks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from metarl_envs.checks import fits, whole
from metarl_envs.families.navigation.rules import NavigationDynamics, as_points
from metarl_envs.limits import MAX_HORIZON
from metarl_envs.tasks.records import Floats, Tasks
from metarl_envs.tasks.validation import TasksLike, as_tasks, refuse_where

_CHUNK = 2**17  # transition entries swept at a time, so that they stay in cache over the horizon


def optimal_values(tasks: TasksLike, horizon: int) -> Floats:
    """The best expected return (tasks,) of an agent that knows the task."""
    stacked = as_tasks(tasks)
    if "goal" in stacked.arrays:
        return _straight_to_goal(stacked, horizon)
    return _induction(stacked, horizon)


def optimal_q_values(tasks: TasksLike, horizon: int) -> Floats:
    """Q*(tasks, steps, states, actions); its argmax over actions is an optimal policy."""
    stacked = _tabular(tasks)
    count, *pairs = stacked.rewards_mean.shape
    fits("the Q-values", stacked.rewards_mean.size * whole("horizon", horizon, 1, MAX_HORIZON))
    q_values = np.empty((count, horizon, *pairs))
    _induction(stacked, horizon, keep=q_values)
    return q_values


def policy_values(tasks: TasksLike, policy: ArrayLike, horizon: int) -> Floats:
    """The expected return (tasks,) of action probabilities.

    `policy` is (states, actions), (tasks, states, actions) or (tasks, steps, states, actions).
    """
    stacked = _tabular(tasks)
    count, *pairs = stacked.rewards_mean.shape
    shape = (count, whole("horizon", horizon, 1, MAX_HORIZON), *pairs)
    given = np.asarray(policy, dtype=np.float64)
    if given.shape not in (shape[2:], (count, *pairs), shape):
        raise ValueError(
            f"policy must have shape {shape[2:]}, {(count, *pairs)} or {shape}, got {given.shape}"
        )
    given = given[None] if given.ndim == 2 else given
    refuse_where(~(given >= 0), "policy", given, "is {}, which is not a probability")
    sums = given.sum(axis=-1)
    refuse_where(abs(sums - 1) > 1e-4, "policy", sums, "sums to {:.6g}, not 1")
    given = given / sums[..., None]
    steps = np.broadcast_to(given[:, None] if given.ndim == 3 else given, shape)
    return _induction(stacked, horizon, policy=steps)


def uniform_values(tasks: TasksLike, horizon: int) -> Floats:
    """The expected return (tasks,) of acting uniformly at random."""
    stacked = _tabular(tasks)
    _, states, actions = stacked.rewards_mean.shape
    return policy_values(stacked, np.full((states, actions), 1 / actions), horizon)


def _tabular(tasks: TasksLike) -> Tasks:
    stacked = as_tasks(tasks)
    if "transitions" not in stacked.arrays:
        raise ValueError(f"this needs tabular tasks, got {stacked}; optimal_values takes any")
    return stacked


def _chunks(tasks: Tasks) -> Iterator[slice]:
    step = max(1, _CHUNK // tasks.transitions[0].size)
    return (slice(first, first + step) for first in range(0, len(tasks), step))


def _induction(
    tasks: Tasks, horizon: int, policy: Floats | None = None, keep: Floats | None = None
) -> Floats:
    """V_0(0), where Q_t = R + P V_{t+1}, and V_t is Q_t's maximum or its mean under `policy`."""
    whole("horizon", horizon, 1, MAX_HORIZON)
    _, states, actions = tasks.rewards_mean.shape
    starts = np.empty(len(tasks))
    for part in _chunks(tasks):
        transitions = tasks.transitions[part].reshape(-1, states * actions, states)
        values = np.zeros((len(transitions), states))
        for step in reversed(range(horizon)):
            ahead = (transitions @ values[..., None]).reshape(-1, states, actions)
            q_values = tasks.rewards_mean[part] + ahead
            if keep is not None:
                keep[part, step] = q_values
            if policy is None:
                # NumPy reduces a short last axis slowly, so it is moved to the front.
                values = np.ascontiguousarray(q_values.transpose(2, 0, 1)).max(axis=0)
            else:
                values = np.einsum("tsa,tsa->ts", policy[part, step], q_values)
        starts[part] = values[:, 0]
    return starts


def _straight_to_goal(tasks: Tasks, horizon: int) -> Floats:
    """Full speed along both axes makes every step's distance the least possible, so is optimal."""
    dynamics = NavigationDynamics(horizon)
    tables, goals = dynamics.tables(tasks), as_points(tasks.goal)
    returns, lanes = np.zeros(len(tasks)), np.arange(len(tasks))
    points = np.full(len(tasks), dynamics.start)
    for _ in range(dynamics.horizon):
        points, rewards, arrived = dynamics.step(tables, lanes, points, goals[lanes] - points, None)
        returns[lanes] += rewards
        lanes, points = lanes[~arrived], points[~arrived]
        if not len(lanes):
            break
    return returns
