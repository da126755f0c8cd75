"""One agent's go at a suite's tasks: its chunks, its random streams and its batched envs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from metarl_agents.benchmark.failures import Foul
from metarl_agents.benchmark.suites import TaskSuite
from metarl_agents.results.statistics import Floats
from metarl_envs.adapters.task_vector import TaskVectorEnv
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Tasks

_CHUNK_ENTRIES = 2**22  # large tasks come in smaller chunks


@dataclass(frozen=True)
class Chunk:
    """A run of the suite's tasks, from the index `first`."""

    first: int
    tasks: Tasks

    def __str__(self) -> str:
        return f"tasks {self.first} to {self.first + len(self.tasks) - 1}"


@dataclass(frozen=True)
class Sitting:
    name: str
    suite: TaskSuite
    tasks: Tasks
    seed: int
    progress: Callable[[float], object]
    """Is told the share of the tasks done."""

    def chunks(self, most: int) -> Iterator[Chunk]:
        entries = sum(array[0].size for array in self.tasks.arrays.values())
        size = max(1, min(most, _CHUNK_ENTRIES // entries))
        for first in range(0, len(self.tasks), size):
            yield Chunk(first, self.tasks[first : first + size])
            self.progress(min(1.0, (first + size) / len(self.tasks)))

    def stream(self, *keys: str | int) -> np.random.Generator:
        return generator(self.seed, "benchmark", *keys)

    def seed_for(self, *keys: str | int) -> int:
        """A seed from a stream of its own, for an API that takes no generator."""
        return int(self.stream(*keys).integers(2**31))


class Lanes:
    """A SAME_STEP vector env with an equal run of lanes for each task of a chunk."""

    def __init__(self, suite: TaskSuite, chunk: Chunk, per_task: int = 1) -> None:
        count, mode = len(chunk.tasks) * per_task, AutoresetMode.SAME_STEP
        envs = gym.make_vec(suite.env_id, count, autoreset_mode=mode, **suite.env_args)
        self.envs = cast(TaskVectorEnv, envs)
        self.envs.set_tasks(chunk.tasks)
        self._first, self._per_task = chunk.first, per_task

    def reset(self, seed: int) -> NDArray[np.float32]:
        observations: NDArray[np.float32] = self.envs.reset(seed=seed)[0]
        return observations

    def step(self, actions: Any) -> tuple[Any, Floats, NDArray[np.bool_], Any]:
        """What to act on next, the rewards, which episodes ended, and where the actions led."""
        try:
            observations, rewards, done, _, info = self.envs.step(actions)
        except (TypeError, ValueError) as error:
            raise Foul(f"chose an illegal action{self._culprit(actions)}: {error}") from None
        if not done.any():
            return observations, rewards, done, observations
        return observations, rewards, done, np.where(done[:, None], info["final_obs"], observations)

    def _culprit(self, actions: Any) -> str:
        """The first task with an illegal action, unless the batch is wrong as a whole."""
        try:
            given = np.asarray(actions, np.float64).reshape(self.envs.action_space.shape or ())
        except (TypeError, ValueError):
            return ""
        if count := self.envs.num_actions:
            legal: Any = np.isin(given, np.arange(count))
        else:  # a velocity outside its Box is clipped, not refused
            legal = np.isfinite(given).all(axis=1)
        return "" if legal.all() else f" on task {self._first + legal.argmin() // self._per_task}"
