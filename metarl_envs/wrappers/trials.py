"""Several episodes on one task, presented as one, so that any recurrent learner becomes RL²."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from metarl_envs.checks import whole
from metarl_envs.wrappers.bases import (
    Info,
    LaneWrapper,
    Mask,
    SingleWrapper,
    final_observations,
    reset_lanes,
    restarted,
)
from metarl_envs.wrappers.resample import refuse_resampling
from metarl_envs.wrappers.trial_view import Rows, TrialView

_ORDER = "a trial needs one task throughout, so put ResampleTask outside Trials"
_FINAL_KEYS = ("final_obs", "_final_obs", "final_info", "_final_info")


def _overlaid(info: Info, other: Info, lanes: Mask) -> Info:
    """A vector env's info, with `lanes` taken from `other`."""
    merged = dict(info)
    for key, values in other.items():
        if isinstance(values, dict):
            merged[key] = _overlaid(info.get(key, {}), values, lanes)
        else:
            merged[key] = info.get(key, np.zeros_like(values)).copy()
            merged[key][lanes] = values[lanes]
    return merged


class Trials(SingleWrapper):
    """`episodes` episodes as one, with the previous action, reward and episode end observed.

    The step that ends an inner episode returns the first observation of the next. The last one
    ends the trial as `terminated` even if it was truncated: no reward follows to bootstrap from.
    """

    def __init__(self, env: gym.Env[Any, Any], episodes: int) -> None:
        self.episodes = whole("episodes", episodes, 1)
        super().__init__(env, episodes=self.episodes)
        refuse_resampling(env, _ORDER)
        self._view = TrialView(env.observation_space, env.action_space)
        self.observation_space = self._view.space
        self._left = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Rows, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._left = self.episodes
        return self._view.first(observation), info

    def step(self, action: Any) -> tuple[Rows, Any, bool, bool, Info]:
        if not self._left:
            raise gym.error.ResetNeeded("no trial is under way; call reset() before step()")
        observation, reward, terminated, truncated, info = self.env.step(action)
        ended = terminated or truncated
        if ended:
            self._left -= 1
            if self._left:
                observation, _ = self.env.reset()
        row = self._view.after(observation, action, reward, ended)
        return row, reward, not self._left, False, info


class VectorTrials(LaneWrapper):
    """`Trials` for any vector env that resets by mask. The autoreset mode applies to whole trials.

    No step is spent between the episodes of a trial, in any mode.
    """

    def __init__(self, env: VectorEnv, episodes: int) -> None:
        self.episodes = whole("episodes", episodes, 1)
        super().__init__(env)
        refuse_resampling(env, _ORDER)
        self._view = TrialView(env.single_observation_space, env.single_action_space, env.num_envs)
        self.single_observation_space = self._view.space
        self.observation_space = batch_space(self._view.space, env.num_envs)
        self._left = np.zeros(env.num_envs, np.int64)
        self._restarting: Mask | None = None  # lanes that the next step resets
        self._rows = np.zeros((env.num_envs, *self._view.space.shape), np.float32)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Rows, Info]:
        lanes = self.lanes_to_reset(options)
        observations, info = reset_lanes(self.env, lanes, seed, options)
        self._left[lanes] = self.episodes
        if self._restarting is not None:
            self._restarting &= ~lanes
        self._rows = np.where(lanes[:, None], self._view.first(observations), self._rows)
        return self._rows.copy(), info

    def step(self, actions: Any) -> tuple[Rows, Any, Any, Any, Info]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        ended = terminated | truncated
        over = np.zeros(self.num_envs, np.bool_)
        any_over = False
        if ended.any():
            self._left -= ended
            over = self._left == 0
            any_over = bool(over.any())
            if any_over:
                self._left[over] = self.episodes
            if not same_step and (going_on := ended & ~over).any():
                observations = restarted(self.env, observations, going_on)
        rows = self._view.after(observations, actions, rewards, ended)

        if self._restarting is not None:
            self._view.forget(rows, self._restarting)
            self._restarting = None
        if same_step:
            inner, info = info, {key: info[key] for key in info if key not in _FINAL_KEYS}
            if inner.get("final_info"):  # within a trial, a step's info is that step's own
                info = _overlaid(info, inner["final_info"], ended & ~over)
            if any_over:
                last = observations.copy()
                last[over] = final_observations(inner, over)
                info["final_obs"] = self._view.after(last, actions, rewards, ended)
                info["_final_obs"] = over.copy()
                if "final_info" in inner:
                    info["final_info"], info["_final_info"] = inner["final_info"], over.copy()
                self._view.forget(rows, over)
        elif any_over and self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self._restarting = over.copy()
        self._rows = rows  # a reset of some lanes returns the others' rows too
        return rows.copy(), rewards, over, np.zeros(self.num_envs, np.bool_), info
