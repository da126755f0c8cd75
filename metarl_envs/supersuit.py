"""SuperSuit's copies of a PettingZoo env, as a `VecEnv` that Stable-Baselines3 can seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_envs.checks import whole
from metarl_envs.extras import require_extra
from metarl_envs.limits import MAX_LANES

supersuit = require_extra("supersuit", "supersuit")

from metarl_envs.sb3 import WholeBatchVecEnv  # noqa: E402

__all__ = ["SuperSuitVecEnv"]


class SuperSuitVecEnv(WholeBatchVecEnv):
    """`copies` of a Parallel env, SuperSuit's wrappers included, with a lane for each agent.

    It stands in for `concat_vec_envs_v1(..., base_class="stable_baselines3")`, whose result lacks
    the `seed` that `PPO(seed=...)` calls and the `has_attr` that `MaskablePPO` calls.
    """

    def __init__(self, env: ParallelEnv[Any, Any, Any], copies: int) -> None:
        if not isinstance(env, ParallelEnv):
            raise TypeError(f"SuperSuitVecEnv takes a Parallel env, got {type(env).__name__}")
        copies = whole("copies", copies, 1, MAX_LANES // len(env.possible_agents))
        envs = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), copies)
        super().__init__(envs, envs.num_envs, (envs.observation_space, envs.action_space))
        # A copy of someone else's env that has been reset carries its generator, and so its games.
        self.seed(int(np.random.default_rng().integers(2**31)))

    def reset(self) -> Any:
        observations, self.reset_infos = self._reset_batch()
        return observations

    def step_wait(self) -> tuple[Any, NDArray[Any], NDArray[Any], list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, infos = self.envs.step(self._actions)
        for lane in np.flatnonzero(truncated > terminated):
            infos[lane]["TimeLimit.truncated"] = True
        return observations, rewards, (terminated | truncated).astype(np.bool_), infos

    def get_images(self) -> Sequence[NDArray[Any] | None]:
        """A frame for each copy."""
        return [copy.render() for copy in self.envs.vec_envs]
