"""The two controls of meta-RL: one policy for all tasks, without the task and with it.

Neither has a memory. Both are trained as RL² is: by PPO on whole trials of new tasks.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metarl_agents.interface import Step
from metarl_agents.memory.acting import Clock, Experience, Floats, Masks
from metarl_agents.memory.config import MultiTaskPPOConfig
from metarl_agents.memory.networks import Policy, StepPolicy, mlp
from metarl_agents.memory.rl2 import RL2
from metarl_agents.memory.scales import BOUND, Scales
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Task

_MEASURED_TASKS = 1_000
_MOST_CLASSES = 128


def numbers(task: Any) -> NDArray[np.float64]:
    """All that a task holds, in one row."""
    task = task.arrays if isinstance(task, Task) else task
    parts = [task[key] for key in sorted(task)] if isinstance(task, Mapping) else task
    if isinstance(parts, list | tuple):
        return np.concatenate([np.zeros(0), *map(numbers, parts)])
    if np.asarray(task).dtype.kind not in "biuf":
        raise TypeError(
            f"sees_task needs tasks of numbers, in arrays, lists or dicts; one holds {task!r:.60}"
        )
    return np.asarray(task, np.float64).ravel()


def task_inputs(tasks: Sequence[Any]) -> NDArray[np.float64]:
    """A column, a centre and a unit for each input that describes such tasks, (3, inputs).

    A number that varies is standardised. One that takes a few whole values, as an index does, gets
    an input for each, marked by a unit of 0.
    """
    inputs: list[tuple[float, ...]] = []
    for column, values in enumerate(np.array([numbers(task) for task in tasks]).T):
        classes = np.unique(values)
        if 1 < len(classes) <= _MOST_CLASSES and (classes == classes.round()).all():
            inputs += [(column, value, 0) for value in classes]
        elif len(classes) > 1:
            inputs.append((column, values.mean(), values.std()))
    return np.array(inputs, np.float64).reshape(-1, 3).T


class Present:
    """What the policy reads: the observation, the share of the episode left, and maybe the task."""

    def __init__(self, scales: Scales | None, clock: Clock, tasks: Floats) -> None:
        self._scales, self._clock, self._tasks = scales, clock, tasks

    def inputs(self, observations: Floats, masks: Masks) -> tuple[Floats, ...]:
        seen = observations if self._scales is None else self._scales.observations(observations)
        left = self._clock.steps_after() / self._clock.horizon
        return seen, left[:, None].astype(np.float32), self._tasks

    def add(self, step: Step) -> None:
        pass

    def forget(self, trials: NDArray[np.bool_]) -> None:
        pass


class FeedForward(StepPolicy):
    def __init__(
        self, spaces: Spaces, width: int, rng: np.random.Generator, encoder: nn.Module | None = None
    ) -> None:
        super().__init__(spaces, width, rng, encoder)
        self.memory = None
        self.task_embedding = nn.Parameter(torch.zeros(0, width, dtype=torch.float32))
        self.hidden = mlp(self.first_layer(self.seen_size + 1 + width, width, rng), rng)

    def forward(
        self, inputs: tuple[Tensor, ...], memory: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        observations, times, tasks = inputs
        parts = [self.encode(observations), times, tasks @ self.task_embedding]
        states = self.hidden(torch.cat(parts, dim=-1))
        return self.outputs(states), states, None


class MultiTaskPPO(RL2):
    """A policy that cannot adapt: the floor of a table. With `sees_task=True`, its ceiling."""

    Config = MultiTaskPPOConfig
    modules = ("encoder",)
    reads_rewards = False
    _task_inputs = np.zeros((3, 0))

    @property
    def sees_task(self) -> bool:
        return bool(self.config.sees_task)

    def make_policy(self, rng: np.random.Generator, **modules: nn.Module) -> Policy:
        return FeedForward(self.spaces, self.config.hidden_size, rng, **modules)

    def make_experience(
        self, spaces: Spaces, scales: Scales, clock: Clock, tasks: Sequence[Any] | None
    ) -> Experience:
        shown = np.zeros((clock.trials, 0))
        if self.sees_task:
            if tasks is None:
                raise ValueError("this agent sees the task; give it one, as agent(env, task=...)")
            columns, centres, units = self._task_inputs
            offsets = np.array([numbers(task)[columns.astype(int)] for task in tasks]) - centres
            shown = np.where(units > 0, offsets / np.where(units > 0, units, 1), offsets == 0)
        inputs = shown.clip(-BOUND, BOUND).astype(np.float32)
        return Present(scales if self.policy.encoder is None else None, clock, inputs)

    def step(self) -> dict[str, float]:
        if self.sees_task and not self.iteration:
            self.envs.check_has_tasks()
            rng = generator(self.config.seed, "task inputs")
            self._read_tasks_by(task_inputs(self.envs.sample_tasks(_MEASURED_TASKS, rng)))
        return super().step()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"task_inputs": self._task_inputs}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._read_tasks_by(state["task_inputs"])
        super().load_state_dict(state)

    def _read_tasks_by(self, inputs: NDArray[np.float64]) -> None:
        """The size of a task is not known when the policy is made, so its weights are made here."""
        self._task_inputs, size = inputs, inputs.shape[1]
        shape, rng = (size, self.config.hidden_size), generator(self.config.seed, "task weights")
        weights: Any = self.policy.task_embedding
        weights.data = weights.new_tensor(rng.normal(0, max(size, 1) ** -0.5, shape))
