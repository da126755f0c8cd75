"""What the single and the vector env of a task distribution have in common."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from metarl_envs import rendering
from metarl_envs.checks import fits, flag, known_keys, one_of, whole
from metarl_envs.families.checking import checked_dynamics, checked_sample, task_entries
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.protocol import KnowingPolicy, PerLane, ask
from metarl_envs.families.reading import read_tasks
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Floats, Task, Tasks
from metarl_envs.tasks.validation import TasksLike

SPLITS = ("train", "validation", "test")
COMMON_ARGUMENTS = ("task_seed", "time_feature", "render_mode", "resample_task", "trial_episodes")


def with_time(seen: spaces.Space[Any]) -> spaces.Box:
    """The space of observations to which `time_feature` has added its column."""
    if not isinstance(seen, spaces.Box) or len(seen.shape) != 1:
        raise ValueError(f"time_feature needs observations that are one row, got {seen}")
    low, high = np.append(seen.low, 0), np.append(seen.high, 1)
    return spaces.Box(low.astype(np.float32), high.astype(np.float32))


class TaskAPI:
    """A registered distribution with its arguments: its tasks, spaces and exact values.

    A value is None where the family has no exact one.
    """

    render_mode: str | None

    def __init__(
        self, distribution: str, task_seed: int, time_feature: bool, arguments: Mapping[str, Any]
    ) -> None:
        kind: Any = DISTRIBUTIONS[one_of("distribution", distribution, DISTRIBUTIONS)]
        fields = [field.name for field in dataclasses.fields(kind)]
        known_keys(f"argument of {distribution}", arguments, [*fields, *COMMON_ARGUMENTS])
        # As Python numbers: sizes given as small NumPy integers would overflow in products.
        self.arguments = {
            k: v.item() if isinstance(v, np.generic) else v for k, v in arguments.items()
        }
        self.env_id = distribution
        self.distribution = kind(**self.arguments)
        self.dynamics = checked_dynamics(self.distribution)
        self.horizon = int(self.dynamics.horizon)
        self.task_seed = whole("task_seed", task_seed, 0)
        self.time_feature = flag("time_feature", time_feature)
        actions = self.dynamics.action_space
        counted = isinstance(actions, spaces.Discrete) and not actions.start
        self.num_actions = spaces.flatdim(actions) if counted else 0
        """Zero unless the actions are the numbers from 0."""
        self._task_entries = task_entries(self.dynamics)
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
        return checked_sample(self.distribution, self.dynamics, rng, count, split)

    def read_tasks(self, given: TasksLike) -> Tasks:
        """Tasks for this env, from any form that `set_task` takes or a sequence of them."""
        return read_tasks(self.dynamics, given)

    def optimal_values(self, tasks: TasksLike) -> Floats | None:
        """The best expected return (tasks,) of one episode, for an agent that knows the task."""
        return self._exact("optimal_values", tasks)

    def uniform_values(self, tasks: TasksLike) -> Floats | None:
        """The expected return (tasks,) of one episode of uniformly random actions."""
        return self._exact("uniform_values", tasks)

    def policy_values(self, tasks: TasksLike, policy: ArrayLike) -> Floats | None:
        """The same for action probabilities ([tasks, [steps,]] states, actions)."""
        return self._exact("policy_values", tasks, policy)

    def mean_rewards(
        self, tasks: TasksLike, observations: ArrayLike, actions: ArrayLike
    ) -> Floats | None:
        """The rewards (tasks, ...) of these steps without their noise."""
        return self._exact("mean_rewards", tasks, np.asarray(observations), np.asarray(actions))

    def optimal_policy(self, tasks: TasksLike) -> KnowingPolicy | None:
        """`act(observations, steps, earned)`, each (tasks, ...), of the episode so far."""
        policy: KnowingPolicy | None = ask(self.dynamics, "optimal_policy", self.read_tasks(tasks))
        return policy

    def bayes_optimal_value(self, episodes: int) -> float | None:
        """The best expected total of a trial, for an agent that knows only the distribution."""
        count = whole("episodes", episodes, 1)
        value: float | None = ask(self.distribution, "bayes_optimal_value", count)
        return value

    def state_observations(self) -> NDArray[np.float32] | None:
        """(states, size): the rows that `policy_values` takes a policy's probabilities for."""
        return None if self.time_feature else ask(self.dynamics, "state_observations")

    def _exact(self, name: str, tasks: TasksLike, *arguments: Any) -> Floats | None:
        values = ask(self.dynamics, name, self.read_tasks(tasks), *arguments)
        return None if values is None else np.asarray(values, np.float64)

    def _single(self, given: TasksLike) -> Tasks:
        tasks = self.read_tasks(given)
        if len(tasks) != 1:
            raise ValueError(f"set_task takes one task, got {len(tasks)}; pick one with tasks[i]")
        return tasks

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """Copies, as a space holds a generator and dynamics may share theirs between envs."""
        seen, actions = map(
            copy.deepcopy, (self.dynamics.observation_space, self.dynamics.action_space)
        )
        return with_time(seen) if self.time_feature else seen, actions

    def _timed(self, seen: NDArray[Any], elapsed: PerLane) -> NDArray[np.float32]:
        """`seen` with the elapsed share of the horizon appended."""
        observation = np.empty((*seen.shape[:-1], seen.shape[-1] + 1), np.float32)
        observation[..., :-1] = seen
        observation[..., -1] = elapsed / self.horizon
        return observation

    def _task_frame(self, task: Task, state: Any, elapsed: int) -> Any:
        from metarl_envs.rendering.tasks import TaskScene  # Pillow loads only when it is needed

        scene = getattr(self.dynamics, "scene", TaskScene)
        title = f"{type(self.distribution).__name__}, step {elapsed}"
        return rendering.frame(self.render_mode, scene(task, state, title))
