"""The user's env as a source of tasks, and as lanes to play many of them at once."""

import copy
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import metarl_envs
from metarl_envs.checks import whole
from metarl_envs.wrappers.resample import refuse_resampling
from metarl_envs.wrappers.task_stream import takes_keyword

_TASK_METHODS = ("sample_tasks", "set_task")
MAX_COPIES = 2**14


def check_keeps_task(env: Any) -> None:
    """Refuse a single or vector env that would play each episode on another task."""
    refuse_resampling(env, "MAML adapts to one task, so make it with resample_task=False")


class TaskEnvs:
    """`episodes` lanes for each of `tasks` tasks. The env that was given is copied, not driven."""

    def __init__(self, env: gym.Env[Any, Any], tasks: int, episodes: int) -> None:
        missing = [name for name in _TASK_METHODS if not env.has_wrapper_attr(name)]
        if missing:
            raise TypeError(
                f"MAML trains on an env with sample_tasks(count) and set_task(task); "
                f"{env} has no {' and no '.join(missing)}"
            )
        check_keeps_task(env)
        self._env, self._tasks, self._episodes = env, tasks, episodes

    @cached_property
    def lanes(self) -> Any:
        """The env's batched twin if it has one, else a copy a lane, wrappers and all."""
        count, mode = self._tasks * self._episodes, AutoresetMode.SAME_STEP
        twin = metarl_envs.native_vector(self._env, count, autoreset_mode=mode)
        if twin is not None:
            return twin
        whole("tasks × episodes, on an env that has to be copied for each,", count, 1, MAX_COPIES)
        return SyncVectorEnv([self._copy] * count, copy=False, autoreset_mode=mode)

    @property
    def native(self) -> bool:
        return not isinstance(self.lanes, SyncVectorEnv)

    def set_new_tasks(self, rng: np.random.Generator, split: str) -> Any:
        """Give each run of lanes a new task, and return the tasks.

        `seed` and `split` go to a `sample_tasks` that takes them; its `np_random` is seeded too.
        """
        offered = {"seed": int(rng.integers(2**31)), "split": split}
        if self.native:
            tasks = self.lanes.sample_tasks(self._tasks, **offered)
            self.lanes.set_tasks(tasks)
            return tasks
        self._source.unwrapped.np_random = rng
        sample = self._source.get_wrapper_attr("sample_tasks")
        taken = {key: value for key, value in offered.items() if takes_keyword(sample, key)}
        sampled = list(sample(self._tasks, **taken))
        if len(sampled) != self._tasks:
            raise ValueError(f"sample_tasks({self._tasks}) returned {len(sampled)} tasks")
        for lane, env in enumerate(self.lanes.envs):
            env.get_wrapper_attr("set_task")(sampled[lane // self._episodes])
        return sampled

    @cached_property
    def _source(self) -> gym.Env[Any, Any]:
        return self._copy()

    def _copy(self) -> gym.Env[Any, Any]:
        try:
            env = copy.deepcopy(self._env)
        except TypeError as error:
            raise TypeError(
                f"MAML plays copies of the env side by side, but copy.deepcopy failed on "
                f"{self._env}: {error}"
            ) from error
        env.metadata = dict(env.metadata)  # SyncVectorEnv writes into it, and it is the class's.
        return env
