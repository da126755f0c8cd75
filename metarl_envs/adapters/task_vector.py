"""A task distribution as a batched Gymnasium vector env."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from metarl_envs import rendering
from metarl_envs.adapters.actions import choices, velocities
from metarl_envs.adapters.autoreset import (
    AutoresetVectorEnv,
    Mask,
    Observations,
    Outcome,
    lane_mask,
)
from metarl_envs.adapters.task_api import TaskAPI
from metarl_envs.checks import fits, whole
from metarl_envs.tasks.records import Task, Tasks
from metarl_envs.tasks.validation import TasksLike


class TaskVectorEnv(TaskAPI, AutoresetVectorEnv):
    """A task in each lane. At first all lanes share the one that `task_seed` picks."""

    def __init__(
        self,
        distribution: str,
        num_envs: int = 1,
        task_seed: int = 0,
        time_feature: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        TaskAPI.__init__(self, distribution, task_seed, time_feature, arguments)
        AutoresetVectorEnv.__init__(
            self, num_envs, self._spaces(), self.dynamics.draw, autoreset_mode, render_mode
        )
        unlimited = max_episode_steps in (None, -1)  # -1 is gym.make's word for no limit
        self.max_episode_steps = (
            None if unlimited else whole("max_episode_steps", max_episode_steps, 1)
        )
        self.set_tasks(self.sample_tasks(1, seed=task_seed))
        self._state = np.full(self.num_envs, self.dynamics.start)
        self._elapsed = np.zeros(self.num_envs, np.int32)

    def set_tasks(self, tasks: TasksLike, mask: Mask | None = None) -> None:
        """Give each lane a task, or equal runs of lanes one each. `mask` picks lanes to change."""
        given = self._fitting(tasks)
        lanes = self.num_envs
        if mask is not None:
            lanes = int(np.count_nonzero(lane_mask("mask", mask, self.num_envs)))
        if lanes < len(given) or lanes % len(given):
            raise ValueError(
                f"{len(given)} tasks cannot be dealt equally to {lanes} lanes; "
                "give one for each lane, or a number that divides the lanes"
            )
        owners = np.arange(lanes) // (lanes // len(given))
        tables = self.dynamics.tables(given)
        if lanes == self.num_envs:
            self._arrays, self._tables, self._owners = dict(given.arrays), tables, owners
            self._copies = False
            return
        if not self._copies:
            self._copy_to_lanes()
        pairs = zip(
            (*self._arrays.values(), *self._tables),
            (*(given.arrays[name] for name in self._arrays), *tables),
            strict=True,
        )
        for mine, new in pairs:
            mine.reshape(self.num_envs, -1)[np.asarray(mask)] = new.reshape(len(given), -1)[owners]

    def _copy_to_lanes(self) -> None:
        """Give each lane its own arrays and tables, so that changing a few lanes is cheap."""
        count = self._owners[-1] + 1
        self._arrays = {name: array.copy() for name, array in self.get_tasks().arrays.items()}
        self._tables = tuple(t.reshape(count, -1)[self._owners].ravel() for t in self._tables)
        self._owners, self._copies = np.arange(self.num_envs), True

    def set_task(self, task: TasksLike) -> None:
        """Give every lane this task."""
        self.set_tasks(self._single(task))

    def get_tasks(self) -> Tasks:
        """Each lane's task."""
        fits("a copy of each lane's task", self.num_envs * self._task_entries)
        return Tasks({name: array[self._owners] for name, array in self._arrays.items()})

    def _prepare(self, options: dict[str, Any], kept: Mask) -> None:
        for key in ("task", "tasks"):
            if key in options:
                self.set_tasks(options[key], ~kept)

    def _advance(self, actions: Any) -> Outcome:
        if self.num_actions:
            actions = choices(actions, self.num_actions, (self.num_envs,))
        else:
            actions = velocities(actions, self.num_envs)
        self._state, rewards, ended = self.dynamics.step(
            self._tables, self._owners, self._state, actions, self._noise.take()
        )
        self._elapsed += 1
        terminated = self._elapsed >= self.horizon
        if ended is not False:
            terminated |= ended
        if self.max_episode_steps is None:
            return rewards, terminated, np.zeros(self.num_envs, np.bool_)
        return rewards, terminated, self._elapsed >= self.max_episode_steps

    def _restart(self, kept: Mask) -> None:
        if np.count_nonzero(kept):
            np.putmask(self._state, ~kept, self.dynamics.start)
            self._elapsed *= kept
        else:  # the usual case, as lanes of fixed horizon stay in step
            self._state.fill(self.dynamics.start)
            self._elapsed.fill(0)

    def _observe(self) -> Observations:
        seen: Observations = self.dynamics.observe(self._state)
        return self._timed(seen, self._elapsed) if self.time_feature else seen

    def _frame(self, lane: int) -> Any:
        task = Task({name: array[self._owners[lane]] for name, array in self._arrays.items()})
        state, elapsed = self._state.item(lane), self._elapsed.item(lane)
        return rendering.task_frame(self.render_mode, self.distribution, task, state, elapsed)
