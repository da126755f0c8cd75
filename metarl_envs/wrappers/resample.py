"""A new training task for every episode."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from metarl_envs.checks import whole
from metarl_envs.wrappers.bases import (
    Info,
    LaneWrapper,
    Mask,
    SingleWrapper,
    layers,
    reset_lanes,
    restarted,
)
from metarl_envs.wrappers.task_stream import TaskStream

_SETTERS = ("set_task", "reset_task")  # the second is the name in older code


def _task_api(env: Any, names: tuple[str, str], advice: str = "") -> list[Any]:
    """The outermost method of each name; wrappers do not forward attributes."""
    refuse_resampling(env, "it needs no second ResampleTask")
    owners = [next((x for x in layers(env) if hasattr(x, name)), None) for name in names]
    missing = [name for name, owner in zip(names, owners, strict=True) if owner is None]
    if missing:
        raise TypeError(
            f"drawing tasks needs {' and '.join(missing)}, "
            f"which {type(env.unwrapped).__name__} lacks{advice}"
        )
    return [getattr(owner, name) for name, owner in zip(names, owners, strict=True)]


def refuse_resampling(env: Any, advice: str) -> None:
    """Refuse an env whose task would change behind the caller's back."""
    if any(isinstance(layer, ResampleTask | VectorResampleTask) for layer in layers(env)):
        raise ValueError(f"this env draws a new task at every reset; {advice}")


class ResampleTask(SingleWrapper):
    """Each `reset` draws a training task, for any env with `sample_tasks` and `set_task`.

    The seed of `reset` decides the tasks from then on. `reset(options={"task": task})` plays that
    task instead, for one episode.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        setters = (name for name in _SETTERS if any(hasattr(x, name) for x in layers(env)))
        sample_tasks, self._set_task = _task_api(env, ("sample_tasks", next(setters, "set_task")))
        self._stream = TaskStream(sample_tasks)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        seed = None if seed is None else whole("seed", seed, 0)
        chosen = (options or {}).get("task")
        if options and chosen is not None:
            self._set_task(chosen)
            options = {key: value for key, value in options.items() if key != "task"}
        if seed is not None:
            self._stream.seed(seed)
            if not self._stream.seedable:
                self.env.reset(seed=seed)  # such an env draws its tasks from its own np_random
        if chosen is None:
            self._set_task(self._stream.one())
        return self.env.reset(seed=seed, options=options)

    def set_task(self, task: Any) -> None:
        """Refused, since the next reset would silently replace the task."""
        refuse_resampling(self, "to set a task yourself, make it without resample_task")


class VectorResampleTask(LaneWrapper):
    """`ResampleTask` for a vector env with `sample_tasks` and `set_tasks(tasks, mask)`.

    A lane gets its new task whenever it resets, by `reset` or in any autoreset mode.
    """

    def __init__(self, env: VectorEnv) -> None:
        super().__init__(env)
        advice = "; in a Sync or Async env, wrap each lane's own env in ResampleTask"
        sample_tasks, self._set_tasks = _task_api(env, ("sample_tasks", "set_tasks"), advice)
        self._stream = TaskStream(sample_tasks)
        self._restarting = np.zeros(self.num_envs, np.bool_)  # lanes that the next step resets

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        lanes = self.lanes_to_reset(options)
        # The env may refuse the call, so it goes first; that also seeds an env's own np_random.
        first = reset_lanes(self.env, lanes, seed, options)
        self._stream.seed(seed)
        self._restarting = self._restarting & ~lanes
        if {"task", "tasks"} & (options or {}).keys() or not self._resample(lanes):
            return first
        return reset_lanes(self.env, lanes, seed, options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        if self._resample(self._restarting):
            self._restarting = np.zeros(self.num_envs, np.bool_)
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self._restarting = ended
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and self._resample(ended):
            # These lanes have restarted on their old tasks, and a start may depend on the task.
            observations = restarted(self.env, observations, ended)
        return observations, rewards, terminated, truncated, info

    def set_tasks(self, tasks: Any, mask: Mask | None = None) -> None:
        """Refused, since the next reset would silently replace the tasks."""
        refuse_resampling(self, "to set tasks yourself, make it without resample_task")

    def _resample(self, lanes: Mask) -> bool:
        count = int(np.count_nonzero(lanes))
        if count:
            self._set_tasks(self._stream.take(count), lanes)
        return count > 0
