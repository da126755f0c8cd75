"""Meta-RL for any learner: a new task at each reset, and several episodes as one trial."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from metarl_envs.checks import flag, whole
from metarl_envs.wrappers.bases import SingleWrapper
from metarl_envs.wrappers.centralised import Centralised
from metarl_envs.wrappers.channel import AddChannel
from metarl_envs.wrappers.resample import ResampleTask, VectorResampleTask
from metarl_envs.wrappers.trials import Trials, VectorTrials

__all__ = [
    "AddChannel",
    "Centralised",
    "ResampleTask",
    "Trials",
    "VectorResampleTask",
    "VectorTrials",
    "wrap",
    "wrap_vector",
]


def _resamples(resample_task: bool | None, trial_episodes: int | None) -> bool:
    """Trials on one fixed task teach no exploration, so they resample unless told not to."""
    if trial_episodes is not None:
        whole("trial_episodes", trial_episodes, 1)
    if resample_task is None:
        return trial_episodes is not None
    return flag("resample_task", resample_task)


def wrap(
    env: gym.Env[Any, Any], resample_task: bool | None = None, trial_episodes: int | None = None
) -> gym.Env[Any, Any]:
    """Apply the keywords of `gym.make`, which then records them in the spec."""
    resamples = _resamples(resample_task, trial_episodes)
    layer: SingleWrapper
    if trial_episodes is not None:
        env = layer = Trials(env, trial_episodes)
        layer.from_keyword = True
    if resamples:
        env = layer = ResampleTask(env)
        layer.from_keyword = True
    return env


def wrap_vector(
    envs: VectorEnv, resample_task: bool | None = None, trial_episodes: int | None = None
) -> VectorEnv:
    """Apply the keywords of `gym.make_vec`."""
    resamples = _resamples(resample_task, trial_episodes)
    if trial_episodes is not None:
        limit = getattr(envs.unwrapped, "max_episode_steps", None)
        if limit is not None:
            # gym.make would cut the trial short, whereas this limit lies inside the trial.
            raise ValueError(
                f"make_vec cannot combine trial_episodes with max_episode_steps={limit}; "
                "shorten the episodes with horizon, or the trial with trial_episodes"
            )
        envs = VectorTrials(envs, trial_episodes)
    return VectorResampleTask(envs) if resamples else envs
