"""Gathering episodes, through `reset` and `step` alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from metarl_agents.maml.acting import BatchPolicy
from metarl_envs.checks import fits


@dataclass(frozen=True)
class Episodes:
    """Arrays of (tasks, steps, episodes, …), padded after each episode's end."""

    observations: NDArray[np.float32]  # encoded
    actions: NDArray[Any]  # as the policy sampled them, before clipping
    rewards: NDArray[np.float64]  # 0 in the padding
    alive: NDArray[np.bool_]  # False in the padding

    def returns(self) -> NDArray[np.float64]:
        """Each task's mean undiscounted return."""
        returns: NDArray[np.float64] = self.rewards.sum(1).mean(-1)
        return returns


class Lanes(Protocol):
    """The part of a Gymnasium vector env that is needed here."""

    def reset(self, *, seed: int) -> tuple[Any, ...]: ...

    def step(self, actions: Any, /) -> tuple[Any, ...]: ...


def run_lanes(
    envs: Lanes, policy: BatchPolicy, rng: np.random.Generator, max_steps: int
) -> Episodes:
    """One episode in every lane; the lanes are `policy.num_tasks` equal runs.

    A lane that ends early plays on after its autoreset, and those steps are padding.
    """
    spaces, tasks = policy.spaces, policy.num_tasks
    observations = envs.reset(seed=int(rng.integers(2**31)))[0]
    alive = np.ones(len(observations), bool)
    steps: list[tuple[NDArray[Any], ...]] = []
    while alive.any():
        if len(steps) == max_steps:
            raise ValueError(
                f"an episode did not end within max_steps={max_steps}; raise that setting, "
                "or end episodes sooner with gymnasium.wrappers.TimeLimit"
            )
        fits("the episodes' observations", (len(steps) + 1) * len(alive) * spaces.input_size)
        inputs = spaces.encode(observations).reshape(tasks, -1, spaces.input_size)
        actions = policy.sample(inputs)
        each_lane = actions.reshape(len(alive), *actions.shape[2:])
        observations, rewards, terminated, truncated, _ = envs.step(spaces.decode(each_lane))
        rewards = np.where(alive, rewards, 0.0).reshape(tasks, -1)
        steps.append((inputs, actions, rewards, alive.reshape(tasks, -1)))
        alive = alive & ~(terminated | truncated)
    inputs, actions, rewards, alive = (np.stack(column, 1) for column in zip(*steps, strict=True))
    if not np.isfinite(rewards).all():
        raise FloatingPointError("the env gave a reward that is NaN or infinite")
    return Episodes(inputs, actions, rewards.astype(np.float64), alive)


def run_in_turn(
    env: gym.Env[Any, Any],
    episodes: int,
    policy: BatchPolicy,
    rng: np.random.Generator,
    max_steps: int,
) -> Episodes:
    """`episodes` episodes of one env, one after another."""
    runs = [run_lanes(_OneLane(env), policy, rng, max_steps) for _ in range(episodes)]
    return Episodes(*map(_side_by_side, zip(*(vars(run).values() for run in runs), strict=True)))


def _side_by_side(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    steps = max(array.shape[1] for array in arrays)
    joined = np.zeros((1, steps, len(arrays), *arrays[0].shape[3:]), arrays[0].dtype)
    for episode, array in enumerate(arrays):
        joined[:, : array.shape[1], episode] = array[:, :, 0]
    return joined


@dataclass(frozen=True)
class _OneLane:
    """An env as one lane. Unlike `SyncVectorEnv`, this never closes it or edits its metadata."""

    env: gym.Env[Any, Any]

    def reset(self, *, seed: int) -> tuple[Any, ...]:
        return ([self.env.reset(seed=seed)[0]],)

    def step(self, actions: Any, /) -> tuple[Any, ...]:
        observation, reward, terminated, truncated, info = self.env.step(actions[0])
        return [observation], float(reward), np.bool_(terminated), np.bool_(truncated), info
