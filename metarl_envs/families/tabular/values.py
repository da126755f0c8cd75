"""Expected undiscounted returns of one episode, by backward induction, batched over tasks."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metarl_envs.checks import fits
from metarl_envs.tasks.records import Floats, Tasks
from metarl_envs.tasks.validation import refuse_where

_CHUNK = 2**17  # entries swept at a time, so that they stay in cache over the horizon


class Model(NamedTuple):
    """A few tasks, as backward induction needs them."""

    part: slice
    rewards: Floats
    """(tasks, states, actions)"""
    ahead: Callable[[Floats], Floats]
    """From values (tasks, states), their expectation after each pair; any shape of that size."""
    start: Floats
    """Probabilities (states,) or (tasks, states)."""


def parts(count: int, entries: int) -> Iterator[slice]:
    """Runs of `count` tasks that hold `entries` numbers each."""
    step = max(1, _CHUNK // entries)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def dense_models(tasks: Tasks) -> Iterator[Model]:
    _, states, actions = tasks.rewards_mean.shape
    for part in parts(len(tasks), states * actions * states):
        some = tasks[part].arrays
        going_on = some["transitions"]
        if "terminal" in some:
            going_on = going_on * (1 - some["terminal"])
        ahead = partial(_expected, going_on.reshape(-1, states * actions, states))
        yield Model(part, some["rewards_mean"], ahead, some.get("start", np.eye(1, states)[0]))


def _expected(transitions: Floats, values: Floats) -> Floats:
    return transitions @ values[..., None]


def _induction(
    model: Model, horizon: int, policy: Floats | None = None
) -> Iterator[tuple[int, Floats, Floats]]:
    """(t, Q_t, V_t): Q_t = R + P V_{t+1}, and V_t is its maximum or its mean under `policy`."""
    values = np.zeros(model.rewards.shape[:2])
    for step in reversed(range(horizon)):
        q_values = model.rewards + model.ahead(values).reshape(model.rewards.shape)
        if policy is None:
            # NumPy reduces a short last axis slowly, so it is moved to the front.
            values = np.ascontiguousarray(q_values.transpose(2, 0, 1)).max(axis=0)
        else:
            # A policy that sees fewer states than there are is the same in each run of them.
            chances = policy[model.part, step]
            runs = q_values.reshape(len(values), -1, *chances.shape[1:])
            values = np.einsum("tsa,trsa->trs", chances, runs).reshape(values.shape)
        yield step, q_values, values


def expected_returns(models: Iterable[Model], horizon: int, policy: Floats | None = None) -> Floats:
    """(tasks,), of `policy` (tasks, steps, states, actions) or else of the best one."""
    returns = []
    for model in models:
        for step, _, values in _induction(model, horizon, policy):
            if not step:
                returns.append((values * model.start).sum(axis=1))
    return np.concatenate(returns)


def optimal_q_values(tasks: Tasks, horizon: int) -> Floats:
    """Q*(tasks, steps, states, actions)."""
    fits("the Q-values", tasks.rewards_mean.size * horizon)
    kept = np.empty((len(tasks), horizon, *tasks.rewards_mean.shape[1:]))
    for model in dense_models(tasks):
        for step, q_values, _ in _induction(model, horizon):
            kept[model.part, step] = q_values
    return kept


def optimal_actions(tasks: Tasks, horizon: int) -> NDArray[np.int16]:
    """The first best action (tasks, steps, states)."""
    shape = (len(tasks), horizon, tasks.rewards_mean.shape[1])
    fits("the optimal actions", shape[0] * shape[1] * shape[2])
    kept = np.empty(shape, np.int16)
    for model in dense_models(tasks):
        for step, q_values, _ in _induction(model, horizon):
            kept[model.part, step] = q_values.argmax(axis=-1)
    return kept


def uniform_policy(states: int, actions: int) -> Floats:
    return np.full((states, actions), 1 / actions)


def checked_policy(policy: ArrayLike, shape: tuple[int, int, int, int]) -> Floats:
    """Probabilities as (tasks, steps, states, actions), from those that leave out axes too."""
    given, by_task = np.asarray(policy, dtype=np.float64), (shape[0], *shape[2:])
    if given.shape not in (shape[2:], by_task, shape):
        raise ValueError(
            f"policy must have shape {shape[2:]}, {by_task} or {shape}, got {given.shape}"
        )
    given = given[None] if given.ndim == 2 else given
    refuse_where(~(given >= 0), "policy", given, "is {}, which is not a probability")
    sums = given.sum(axis=-1)
    refuse_where(abs(sums - 1) > 1e-4, "policy", sums, "sums to {:.6g}, not 1")
    given = given / sums[..., None]
    return np.broadcast_to(given[:, None] if given.ndim == 3 else given, shape)
