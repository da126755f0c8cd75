"""A finite MDP. A bandit is the case of one state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike, NDArray

from metarl_envs.checks import flag, real, whole
from metarl_envs.families.one_hot import hot_index, one_hot_from, one_hot_rows
from metarl_envs.families.protocol import KnowingPolicy, PerLane, task_index
from metarl_envs.families.tabular import values
from metarl_envs.families.tabular.alias import alias_tables, columns_and_coins
from metarl_envs.families.tabular.reading import read_tabular, tabular_defaults
from metarl_envs.families.tabular.tables import Tables
from metarl_envs.limits import MAX_ACTIONS, MAX_HORIZON, MAX_STATES
from metarl_envs.tasks.records import Floats, Task, Tasks
from metarl_envs.tasks.validation import refuse_where


@dataclass(frozen=True)
class TabularDynamics:
    """A reward is its mean plus normal noise or, if `bernoulli`, 1 with that probability."""

    num_states: int
    num_actions: int
    horizon: int
    reward_std: float = 0.0
    bernoulli: bool = False

    read_tasks = staticmethod(read_tabular)
    task_defaults = staticmethod(tabular_defaults)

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
    def observation_space(self) -> Box:
        return Box(0, 1, (self.num_states,), np.float32)

    @property
    def action_space(self) -> "Discrete[np.int64]":
        return Discrete(self.num_actions)

    @property
    def task_shapes(self) -> dict[str, tuple[int, ...]]:
        pairs = (self.num_states, self.num_actions)
        return {"transitions": (*pairs, self.num_states), "rewards_mean": pairs}

    def check_tasks(self, tasks: Tasks) -> None:
        if not self.bernoulli:
            return
        name = "rewards_next" if "rewards_next" in tasks.arrays else "rewards_mean"
        means = tasks.arrays[name]
        if means.item(means.argmin()) < 0 or means.item(means.argmax()) > 1:
            complaint = "is {}; the mean of a Bernoulli reward must be from 0 to 1"
            refuse_where((means < 0) | (means > 1), name, means, complaint)

    def tables(self, tasks: Tasks) -> Tables:
        return Tables(tasks, scalar=False)

    def scalar_tables(self, tasks: Tasks) -> Tables:
        return Tables(tasks, scalar=True)

    def precomputed(self, tasks: Tasks) -> dict[str, NDArray[Any]]:
        if self.num_states == 1:
            return {}
        shape = tasks.transitions.shape
        thresholds, shifts = alias_tables(tasks.transitions.reshape(-1, self.num_states))
        return {"thresholds": thresholds.reshape(shape), "shifts": shifts.reshape(shape)}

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
        return luck, *columns_and_coins(rng, self.num_states, shape)

    def start(self, tables: Tables, task: PerLane, rng: np.random.Generator) -> PerLane:
        if tables.starts is None:
            return 0
        totals = tables.starts[task].cumsum(axis=-1)
        first = (totals <= rng.random((*np.shape(task), 1)) * totals[..., -1:]).sum(axis=-1)
        return int(first) if type(task) is int else first

    def step(
        self, tables: Tables, task: PerLane, state: PerLane, action: PerLane, noise: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        states, actions = self.num_states, self.num_actions
        if states == 1:
            (luck,), pair = noise, tables.first_pairs(task) + action
        else:
            luck, column, coin = noise
            pair = (task * states + state) * actions + action
            row = state * actions + action if tables.shared else pair
            if tables.shifts is not None or (state := tables.successors(row, column, coin)) is None:
                cell = row * states + column
                state = column + (coin >= tables.thresholds[cell]) * tables.shifts[cell]
        rewards, terminal = tables.rewards, tables.terminal
        mean = tables.means[pair] if rewards is None else rewards[pair * states + state]
        ended = terminal is not None and terminal[pair * states + state] > 0
        if not self.bernoulli:
            return state, mean + luck, ended
        won = luck < mean
        return state, won.astype(np.float64) if type(won) is np.ndarray else won * 1.0, ended

    @cached_property
    def _one_hot(self) -> NDArray[np.float32]:
        return one_hot_rows(self.num_states)

    def observe(self, state: PerLane) -> PerLane:
        return one_hot_from(self._one_hot, state)

    def state_observations(self) -> NDArray[np.float32]:
        return one_hot_rows(self.num_states).copy()

    def mean_rewards(self, tasks: Tasks, observations: NDArray[Any], actions: Any) -> Floats:
        states = hot_index(observations, self.num_states)
        return np.asarray(tasks.rewards_mean[task_index(observations), states, actions])

    def optimal_values(self, tasks: Tasks) -> Floats:
        return values.expected_returns(values.dense_models(tasks), self.horizon)

    def uniform_values(self, tasks: Tasks) -> Floats:
        return self.policy_values(tasks, values.uniform_policy(self.num_states, self.num_actions))

    def policy_values(self, tasks: Tasks, policy: ArrayLike) -> Floats:
        shape = (len(tasks), self.horizon, self.num_states, self.num_actions)
        checked = values.checked_policy(policy, shape)
        return values.expected_returns(values.dense_models(tasks), self.horizon, checked)

    def optimal_policy(self, tasks: Tasks) -> KnowingPolicy:
        best = values.optimal_actions(tasks, self.horizon)

        def act(observations: NDArray[Any], steps: Any, earned: Any) -> NDArray[np.int64]:
            states = hot_index(observations, self.num_states)
            return np.asarray(best[task_index(observations), steps, states], np.int64)

        return act

    def scene(self, task: Task, state: int, title: str) -> Any:
        from metarl_envs.families.tabular.frames import TabularScene  # Pillow loads only now

        return TabularScene(task, state, title)
