"""A task distribution as a Gymnasium env."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from metarl_envs import rendering
from metarl_envs.adapters.actions import choice, velocity
from metarl_envs.adapters.noise import Noise
from metarl_envs.adapters.task_api import TaskAPI
from metarl_envs.checks import whole
from metarl_envs.tasks.records import Task, Tasks
from metarl_envs.tasks.validation import TaskLike

Observation = NDArray[np.float32]


class TaskEnv(TaskAPI, gym.Env[Observation, Any]):
    """One task at a time, stepped in Python scalars."""

    metadata = rendering.METADATA

    def __init__(
        self,
        distribution: str,
        task_seed: int = 0,
        time_feature: bool = False,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__(distribution, task_seed, time_feature, arguments)
        self.metadata = dict(self.metadata)  # Gymnasium's vectorisers write into it
        self.render_mode = rendering.checked_mode(render_mode)
        self.set_task(self.sample_tasks(1, seed=task_seed)[0])
        self.observation_space, self.action_space = self._spaces()
        self._noise: Any = None
        self._state, self._elapsed, self._running = self.dynamics.start, 0, False

    def set_task(self, task: TaskLike) -> None:
        """Use this task from the next step on: one from `sample_tasks`, or a dict of arrays."""
        tasks = self._single(task)
        # Indexing a memoryview gives Python scalars, and making one copies nothing.
        self._tables = [table.data for table in self.dynamics.tables(tasks)]
        self._task: Task = task if isinstance(task, Task) else tasks[0]

    def each_task(self, tasks: Tasks) -> Iterator[Task]:
        """Set and yield each task in turn. Their tables, built together, cost a sixth as much."""
        tables = [t.reshape(len(tasks), -1) for t in self.dynamics.tables(self._fitting(tasks))]
        for task, *own in zip(tasks, *tables, strict=True):
            self._task, self._tables = task, [table.data for table in own]
            yield task

    def get_task(self) -> Task:
        return self._task

    task = property(get_task, set_task)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Begin an episode. `seed` seeds the noise; only `options["task"]` changes the task."""
        if seed is not None:
            seed = whole("seed", seed, 0)
        if options and "task" in options:
            self.set_task(options["task"])
        if seed is not None:
            super().reset(seed=seed)
        if self._noise is None or self._noise.rng is not self._np_random:
            self._noise = Noise(self.dynamics.draw, self.np_random)
        self._state, self._elapsed, self._running = self.dynamics.start, 0, True
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("no episode is running; call reset() before step()")
        if type(action) is not int or not 0 <= action < self.num_actions:
            action = choice(action, self.num_actions) if self.num_actions else velocity(action)
        self._state, reward, ended = self.dynamics.step(
            self._tables, 0, self._state, action, self._noise.take()
        )
        self._elapsed += 1
        if ended or self._elapsed == self.horizon:
            self._running = False
        return self._observe(), reward, not self._running, False, {}

    def _observe(self) -> Observation:
        if self.render_mode == "human":
            self.render()
        seen: Observation = self.dynamics.observe(self._state)
        return self._timed(seen, self._elapsed) if self.time_feature else seen

    def render(self) -> Any:
        return rendering.task_frame(
            self.render_mode, self.distribution, self._task, self._state, self._elapsed
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": None}  # memoryviews cannot be pickled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.set_task(self._task)
