"""Batched envs as a Stable-Baselines3 `VecEnv`, which is not a Gymnasium vector env."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.checks import whole
from metarl_envs.extras import require_extra
from metarl_envs.wrappers.bases import Info, autoreset_mode, final_observations, layers, restarted

require_extra("stable_baselines3", "sb3")

from stable_baselines3.common.vec_env.base_vec_env import (  # noqa: E402
    VecEnv,
    VecEnvIndices,
    VecEnvStepReturn,
)

__all__ = ["BatchedVecEnv"]


class WholeBatchVecEnv(VecEnv):
    """Seeding and attribute access for a `VecEnv` whose lanes are all in one object, `envs`."""

    def __init__(
        self, envs: Any, num_envs: int, spaces: tuple[gym.Space[Any], gym.Space[Any]]
    ) -> None:
        self.envs = envs
        self._actions: Any = None
        super().__init__(num_envs, *spaces)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next reset. Unlike SB3's own, no seed does not draw on `np.random`."""
        if seed is None:
            self._reset_seeds()
            return self._seeds
        return super().seed(whole("seed", seed, 0))

    def _reset_batch(self) -> tuple[Any, Any]:
        """Reset with the seed and options that SB3 left for this reset only."""
        options = self._options[0]
        if any(each is not options and each != options for each in self._options):
            raise ValueError("the lanes are one batch, so set_options takes one dict for them all")
        result: tuple[Any, Any] = self.envs.reset(seed=self._seeds[0], options=options or None)
        self._reset_seeds()
        self._reset_options()
        return result

    def set_options(self, options: list[Info] | Info | None = None) -> None:
        """Options for the next reset, shared by the lanes and not copied for each."""
        self._options = options if isinstance(options, list) else [options or {}] * self.num_envs

    def step_async(self, actions: NDArray[Any]) -> None:
        if np.shape(actions)[:1] != (self.num_envs,):
            raise ValueError(
                f"give an action for each of the {self.num_envs} lanes (in a game, each agent has "
                f"its own), got shape {np.shape(actions)}"
            )
        self._actions = actions

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The batch's attribute, once for each index."""
        value = getattr(self._owner(attr_name), attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_all(indices)
        setattr(self._owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call the batch's method once, and repeat its result for each lane."""
        self._require_all(indices)
        return [getattr(self._owner(method_name), method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type[Any], indices: VecEnvIndices = None) -> list[bool]:
        wrapped = any(isinstance(layer, wrapper_class) for layer in layers(self.envs))
        return [wrapped for _ in self._get_indices(indices)]

    def _owner(self, name: str) -> Any:
        for layer in layers(self.envs):
            if hasattr(layer, name):
                return layer
        raise AttributeError(f"{self.envs} has no attribute {name!r}")

    def _require_all(self, indices: VecEnvIndices) -> None:
        if sorted(self._get_indices(indices)) != list(range(self.num_envs)):
            raise ValueError(
                f"the lanes are one batch and change together, got indices={indices}; "
                "to change some lanes' tasks, call env_method('set_tasks', tasks, mask)"
            )


class BatchedVecEnv(WholeBatchVecEnv):
    """A Gymnasium vector env, in any autoreset mode, stepped as one batch.

    A batched game gives a lane to each agent of each game, with the team's reward, so that
    one shared policy plays them all.
    """

    def __init__(self, envs: VectorEnv) -> None:
        if not isinstance(envs, VectorEnv):
            raise TypeError(
                "BatchedVecEnv takes what gym.make_vec or a game's vector_env returns, "
                f"got {type(envs).__name__}"
            )
        if getattr(envs.unwrapped, "copy", True) is False:
            raise ValueError(
                "SB3 keeps each observation over the next step, which a vector env made with "
                "copy=False overwrites; make it with copy=True"
            )
        observations, actions = envs.single_observation_space, envs.single_action_space
        if observations.shape is None:
            raise TypeError(f"observations must be one array, got {observations}; flatten them")
        self._team_size: int | None = None
        if isinstance(envs.unwrapped, VectorGame):
            counts = envs.unwrapped.rules.action_counts
            if len(set(counts)) > 1:
                raise ValueError(
                    f"one policy plays every agent, so they need the same actions; got {counts}"
                )
            self._team_size, actions = len(counts), Discrete(counts[0])
            if not isinstance(observations, Box) or observations.shape[:-1] != (self._team_size,):
                raise ValueError(f"each agent needs a row of its own, got {observations}")
            low, high = observations.low.min(axis=0), observations.high.max(axis=0)
            observations = Box(low, high, dtype=observations.dtype.type)
        self._shape = (envs.num_envs * (self._team_size or 1), *(observations.shape or ()))
        self._same_step = autoreset_mode(envs) is AutoresetMode.SAME_STEP
        super().__init__(envs, self._shape[0], (observations, actions))

    def reset(self) -> NDArray[Any]:
        observations, info = self._reset_batch()
        self.reset_infos = self._infos(info)
        return np.reshape(observations, self._shape)

    def step_wait(self) -> VecEnvStepReturn:
        actions = self._actions
        if self._team_size:
            if np.size(actions) != self.num_envs:
                raise ValueError(
                    f"give one number for each of the {self.num_envs} lanes, each an agent of a "
                    f"game; got shape {np.shape(actions)}"
                )
            actions = np.reshape(actions, (-1, self._team_size))
        observations, rewards, terminated, truncated, info = self.envs.step(actions)
        ended, infos = terminated | truncated, self._infos(info)
        dones = self._by_agent(ended)
        if ended.any():
            if self._same_step:
                final = final_observations(info, ended)
                if info.get("final_info"):
                    for entry, last in zip(infos, self._infos(info["final_info"]), strict=True):
                        entry.update(last)
            else:
                final = observations[ended]
                observations = restarted(self.envs, observations, ended)
            cut_short = self._by_agent((truncated & ~terminated)[ended]).tolist()
            rows = final.reshape(-1, *self._shape[1:])
            for lane, row, cut in zip(np.flatnonzero(dones).tolist(), rows, cut_short, strict=True):
                entry = infos[lane]
                entry["terminal_observation"], entry["TimeLimit.truncated"] = row, cut
        rewards = self._by_agent(rewards.astype(np.float32))
        return observations.reshape(self._shape), rewards, dones, infos

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        """A frame for each game."""
        return list(self.envs.render() or ())

    def _by_agent(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.repeat(self._team_size) if self._team_size else values

    def _infos(self, info: Info) -> list[Info]:
        """A new dict for each lane, from Gymnasium's dict of arrays and their `_key` masks."""
        infos: list[Info] = [{} for _ in range(self.num_envs)]
        for key, values in info.items():
            if key.startswith("_") or key in ("final_obs", "final_info"):
                continue
            inner = self._infos(values) if isinstance(values, dict) else None
            present = info.get(f"_{key}", np.ones(self.envs.num_envs, np.bool_))
            for lane in np.flatnonzero(self._by_agent(present)).tolist():
                infos[lane][key] = (
                    values[lane // (self._team_size or 1)] if inner is None else inner[lane]
                )
        return infos
