"""What the single and the vector env of a task distribution have in common."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from metarl_envs.checks import fits, flag, known_keys, one_of, whole
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.navigation.rules import MAX_SPEED
from metarl_envs.families.protocol import PerLane
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Tasks
from metarl_envs.tasks.validation import TasksLike, as_tasks

SPLITS = ("train", "validation", "test")
_COMMON_ARGUMENTS = ("task_seed", "time_feature", "render_mode", "resample_task", "trial_episodes")


class TaskAPI:
    """A registered distribution with its arguments: samples tasks, checks them, states spaces."""

    def __init__(
        self, distribution: str, task_seed: int, time_feature: bool, arguments: Mapping[str, Any]
    ) -> None:
        kind: Any = DISTRIBUTIONS[one_of("distribution", distribution, DISTRIBUTIONS)]
        fields = [field.name for field in dataclasses.fields(kind)]
        known_keys(f"argument of {distribution}", arguments, [*fields, *_COMMON_ARGUMENTS])
        # As Python numbers: sizes given as small NumPy integers would overflow in products.
        self.arguments = {
            k: v.item() if isinstance(v, np.generic) else v for k, v in arguments.items()
        }
        self.env_id = distribution
        self.distribution = kind(**self.arguments)
        self.dynamics = self.distribution.dynamics()
        self.horizon: int = self.dynamics.horizon
        self.task_seed = whole("task_seed", task_seed, 0)
        self.time_feature = flag("time_feature", time_feature)
        self.num_actions = getattr(self.dynamics, "num_actions", 0)
        """Zero where actions are continuous."""
        self._shapes = self.dynamics.task_shapes
        self._task_entries = sum(map(math.prod, self._shapes.values()))
        fits("one task of these sizes", self._task_entries)
        self._task_streams: dict[str, np.random.Generator] = {}

    def sample_tasks(self, num_tasks: int, seed: int | None = None, split: str = "train") -> Tasks:
        """Draw tasks, leaving the current one as it is.

        The splits "train", "validation" and "test" are separate streams whatever the seeds.
        Without a seed, each call continues a stream that `task_seed` began.
        """
        count = whole("num_tasks", num_tasks, 1)
        fits(f"{count:,} tasks of these sizes", count * self._task_entries)
        one_of("split", split, SPLITS)
        if seed is None and split not in self._task_streams:
            self._task_streams[split] = generator(self.task_seed, "further tasks", split)
        rng = self._task_streams[split] if seed is None else generator(seed, "tasks", split)
        tasks = self._fitting(self.distribution.sample(rng, count))
        if len(tasks) != count:
            raise ValueError(f"{self.env_id} was asked for {count} tasks but gave {len(tasks)}")
        return tasks

    def _fitting(self, given: TasksLike) -> Tasks:
        tasks = as_tasks(given)
        shapes = {name: array.shape[1:] for name, array in tasks.arrays.items()}
        if shapes != self._shapes:
            raise ValueError(
                f"this env takes tasks of shapes {self._shapes}, got {shapes}; "
                "make an env whose id and sizes match the task"
            )
        return tasks

    def _single(self, given: TasksLike) -> Tasks:
        tasks = self._fitting(given)
        if len(tasks) != 1:
            raise ValueError(f"set_task takes one task, got {len(tasks)}; pick one with tasks[i]")
        return tasks

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        actions: spaces.Space[Any]
        if isinstance(self.dynamics, TabularDynamics):
            bounds = [(0.0, 1.0)] * self.dynamics.num_states
            actions = spaces.Discrete(self.dynamics.num_actions)
        else:
            reach = MAX_SPEED * (self.horizon + 1)  # a step's margin for rounding
            bounds = [(-reach, reach)] * 2
            actions = spaces.Box(-MAX_SPEED, MAX_SPEED, (2,), np.float32)
        low, high = np.array(bounds + [(0.0, 1.0)] * self.time_feature, np.float32).T
        return spaces.Box(low, high), actions

    def _timed(self, seen: NDArray[np.float32], elapsed: PerLane) -> NDArray[np.float32]:
        """`seen` with the elapsed share of the horizon appended."""
        observation = np.empty((*seen.shape[:-1], seen.shape[-1] + 1), np.float32)
        observation[..., :-1] = seen
        observation[..., -1] = elapsed / self.horizon
        return observation
