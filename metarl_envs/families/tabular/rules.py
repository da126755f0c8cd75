"""A finite MDP that starts in state 0. A bandit is the case of one state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import flag, real, whole
from metarl_envs.families.protocol import PerLane, copy_rows
from metarl_envs.families.tabular.alias import COIN_BITS, COIN_SIDES, alias_tables
from metarl_envs.limits import MAX_ACTIONS, MAX_HORIZON, MAX_STATES
from metarl_envs.tasks.records import Tasks
from metarl_envs.tasks.validation import refuse_where


@dataclass(frozen=True)
class TabularDynamics:
    """A reward is its mean plus normal noise or, if `bernoulli`, 1 with that probability."""

    num_states: int
    num_actions: int
    horizon: int
    reward_std: float = 0.0
    bernoulli: bool = False

    start = 0

    def __post_init__(self) -> None:
        vars(self).update(  # as Python numbers: a small NumPy integer would overflow in `step`
            num_states=whole("num_states", self.num_states, 1, MAX_STATES),
            num_actions=whole("num_actions", self.num_actions, 1, MAX_ACTIONS),
            horizon=whole("horizon", self.horizon, 1, MAX_HORIZON),
            reward_std=real("reward_std", self.reward_std, 0),
        )
        if flag("bernoulli", self.bernoulli) and self.reward_std:
            raise ValueError(f"Bernoulli rewards take no reward_std, got {self.reward_std}")

    @property
    def task_shapes(self) -> dict[str, tuple[int, ...]]:
        pairs = (self.num_states, self.num_actions)
        return {"transitions": (*pairs, self.num_states), "rewards_mean": pairs}

    def tables(self, tasks: Tasks) -> tuple[NDArray[Any], ...]:
        means = tasks.rewards_mean
        if self.bernoulli and (means.item(means.argmin()) < 0 or means.item(means.argmax()) > 1):
            complaint = "is {}; the mean of a Bernoulli reward must be from 0 to 1"
            refuse_where((means < 0) | (means > 1), "rewards_mean", means, complaint)
        if self.num_states == 1:
            return (means.ravel(),)
        return means.ravel(), *alias_tables(tasks.transitions.reshape(-1, self.num_states))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
        if self.bernoulli:
            luck = rng.random(shape)
        elif self.reward_std:
            luck = rng.standard_normal(shape)
            luck *= self.reward_std
        else:
            luck = np.zeros(shape)
        if self.num_states == 1:
            return (luck,)
        ticket = (rng.random(shape) * (self.num_states * COIN_SIDES)).astype(np.int64)
        return luck, ticket >> COIN_BITS, (ticket & (COIN_SIDES - 1)).astype(np.int32)

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, noise: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        states = self.num_states
        if states == 1:
            (means,), (luck,) = tables, noise
            pair = task * self.num_actions + action
        else:
            (means, thresholds, shifts), (luck, column, coin) = tables, noise
            pair = (task * states + state) * self.num_actions + action
            cell = pair * states + column
            state = column + (coin >= thresholds[cell]) * shifts[cell]
        reward = (luck < means[pair]) * 1.0 if self.bernoulli else means[pair] + luck
        return state, reward, False

    @cached_property
    def _one_hot(self) -> NDArray[np.float32]:
        return np.eye(self.num_states, dtype=np.float32)

    def observe(self, state: PerLane) -> NDArray[np.float32]:
        return copy_rows(self._one_hot, state)
