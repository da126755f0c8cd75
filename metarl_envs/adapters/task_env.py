"""A task distribution as a Gymnasium env."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from metarl_envs import rendering
from metarl_envs.actions import action_reader
from metarl_envs.adapters.noise import Noise
from metarl_envs.adapters.task_api import TaskAPI
from metarl_envs.adapters.task_vector import TaskVectorEnv
from metarl_envs.checks import whole
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.protocol import ask
from metarl_envs.families.stepping import for_one_lane
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Task, Tasks
from metarl_envs.tasks.validation import TaskLike

Observation = NDArray[Any]


class TaskEnv(TaskAPI, gym.Env[Observation, Any]):
    """One task at a time, stepped in Python scalars where the family allows."""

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
        self._rules, self._draw = for_one_lane(self.dynamics), getattr(self.dynamics, "draw", None)
        self.set_task(self.sample_tasks(1, seed=task_seed)[0])
        self.observation_space, self.action_space = self._spaces()
        self._read_action = action_reader(self.action_space)
        self._noise: Any = None
        self._rng: Any = None  # for starts, and for the steps of a family without `draw`
        self._sought_seed: int | None = None
        self._state: Any = None
        self._elapsed, self._running = 0, False

    def set_task(self, task: TaskLike) -> None:
        """Use this task from the next step on: one from `sample_tasks`, or a dict of arrays."""
        tasks = self._single(task)
        self._tables, self._index = self._rules.scalar_tables(tasks), 0
        self._task: Task = task if isinstance(task, Task) else tasks[0]

    def each_task(self, tasks: Tasks) -> Iterator[Task]:
        """Set and yield each task in turn. Their tables, built together, cost a sixth as much."""
        tasks = self.read_tasks(tasks)
        tables = self._rules.scalar_tables(tasks)
        for index, task in enumerate(tasks):
            self._task, self._tables, self._index = task, tables, index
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
            self._follow_generator()
        self._state = self._rules.start(self._tables, self._index, self._rng)
        self._elapsed, self._running = 0, True
        if self.time_feature or self.render_mode:
            return self._observe(), {}
        return self._rules.observe(self._state), {}

    def _follow_generator(self) -> None:
        self._rng, self._sought_seed = self.np_random, None
        self._noise = Noise(self._draw, self._rng)

    def seek_noise(self, seed: int, steps: int) -> None:
        """Go to the noise that follows `reset(seed=seed)` and `steps` steps, without playing them.

        What a family takes straight from the generator, such as a random start, cannot be skipped;
        it comes from a stream that these two numbers name.
        """
        if self._sought_seed != whole("seed", seed, 0) or self._noise.taken > steps:
            super().reset(seed=int(seed))
            self._follow_generator()
        if self._draw is not None:
            self._noise.skip(whole("steps", steps, 0) - self._noise.taken)
        self._rng, self._sought_seed = generator(seed, "noise after", steps), seed

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded("no episode is running; call reset() before step()")
        if type(action) is not int or not 0 <= action < self.num_actions:
            action = self._read_action(action)
        noise, rules = self._rng if self._draw is None else self._noise.take(), self._rules
        state, reward, ended = rules.step(self._tables, self._index, self._state, action, noise)
        self._state = state
        self._elapsed += 1
        if ended or self._elapsed >= self.horizon:
            self._running = False
        seen = self._observe() if self.time_feature or self.render_mode else rules.observe(state)
        return seen, reward, not self._running, False, {}

    def _observe(self) -> Observation:
        """With the options. Without them this call is skipped, as it is a tenth of a step."""
        if self.render_mode == "human":
            self.render()
        seen: Observation = self._rules.observe(self._state)
        return self._timed(seen, self._elapsed) if self.time_feature else seen

    def render(self) -> Any:
        state = self._state
        if state is None:  # before the first reset
            state = self._rules.start(self._tables, self._index, generator(0, "first frame"))
        return self._task_frame(self._task, state, self._elapsed)

    def as_vector(self, count: int, autoreset_mode: AutoresetMode) -> TaskVectorEnv | None:
        """A vector env on this env's task and rules, as they stand now."""
        if type(self.distribution) is not DISTRIBUTIONS.get(self.env_id):
            return None  # the id has since been registered again
        envs = TaskVectorEnv(
            self.env_id, count, self.task_seed, self.time_feature, autoreset_mode, **self.arguments
        )
        envs.distribution, envs.horizon = self.distribution, self.horizon
        envs.use(self.dynamics)
        envs.set_task(self._task)
        return envs

    def close(self) -> None:
        ask(self.dynamics, "close")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": None}  # memoryviews cannot be pickled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.set_task(self._task)
