"""A task distribution as a batched Gymnasium vector env."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from metarl_envs.actions import action_reader, choices
from metarl_envs.adapters.autoreset import (
    AutoresetVectorEnv,
    Mask,
    Observations,
    Outcome,
    lane_mask,
)
from metarl_envs.adapters.task_api import TaskAPI
from metarl_envs.checks import fits, whole
from metarl_envs.families.protocol import Dynamics, PerLane, ask
from metarl_envs.families.stepping import for_all_lanes
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Floats, Tasks, is_shared
from metarl_envs.tasks.validation import TasksLike, alike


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
        draw = getattr(self.dynamics, "draw", None)
        AutoresetVectorEnv.__init__(
            self, num_envs, self._spaces(), draw, autoreset_mode, render_mode
        )
        self._rules, self._borrowed = for_all_lanes(self.dynamics), False
        self._shape = (self.num_envs,)
        self._read_actions = action_reader(self.single_action_space, self.num_envs)
        unlimited = max_episode_steps in (None, -1)  # -1 is gym.make's word for no limit
        self.max_episode_steps = (
            None if unlimited else whole("max_episode_steps", max_episode_steps, 1)
        )
        self._tables: Any = None
        self.set_tasks(self.sample_tasks(1, seed=task_seed))
        self._elapsed: PerLane = 0
        """One number while all the lanes are in step, as those of a fixed horizon stay."""
        self._common_start: tuple[Any, Any, Any] = None, None, None
        """A first state that all lanes share: as a number, for each lane, and observed."""
        self._state = self._first_states(generator(0, "first frame"))

    def use(self, dynamics: Dynamics) -> None:
        """Before the first reset, take another env's dynamics, with any change made to them."""
        ask(self.dynamics, "close")
        self.dynamics, self._rules, self._borrowed = dynamics, for_all_lanes(dynamics), True
        self._common_start = None, None, None
        self._draw, self._tables = getattr(dynamics, "draw", None), self._rules.tables(self._tasks)

    def set_tasks(self, tasks: TasksLike, mask: Mask | None = None) -> None:
        """Give each lane a task, or equal runs of lanes one each. `mask` picks lanes to change."""
        given = self.read_tasks(tasks)
        lanes = self.num_envs
        if mask is not None:
            lanes = int(np.count_nonzero(lane_mask("mask", mask, self.num_envs)))
        if lanes < len(given) or lanes % len(given):
            raise ValueError(
                f"{len(given)} tasks cannot be dealt equally to {lanes} lanes; "
                "give one for each lane, or a number that divides the lanes"
            )
        owners = np.arange(lanes) // (lanes // len(given))
        if lanes == self.num_envs:
            self._tasks, self._owners = given, owners
            self._copies: dict[str, Floats] | None = None
        else:
            self._replace(given[owners], np.asarray(mask))
        before, self._tables = self._tables, self._rules.tables(self._tasks)
        if before is not None and lanes == self.num_envs:
            ask(self._tables, "follow", before)

    def _replace(self, given: Tasks, mask: Mask) -> None:
        """Each lane gets its own copy of the arrays that differ, so changing a few is cheap."""
        if self._copies is None:
            self._tasks, self._owners, self._copies = self.get_tasks(), np.arange(self.num_envs), {}
        mine, given = alike([self._tasks, given], partial(ask, self.dynamics, "task_defaults"))
        for name, new in given.arrays.items():
            if name not in self._copies:
                old = mine.arrays[name]
                if is_shared(old) and (new[: 1 if is_shared(new) else None] == old[0]).all():
                    continue
                self._copies[name] = np.array(old, order="C")
            self._copies[name][mask] = new
        self._tasks = Tasks({**mine.arrays, **{k: v.view() for k, v in self._copies.items()}})

    def set_task(self, task: TasksLike) -> None:
        """Give every lane this task."""
        self.set_tasks(self._single(task))

    def get_tasks(self) -> Tasks:
        """Each lane's task."""
        fits("a copy of each lane's task", self.num_envs * self._task_entries)
        return self._tasks[self._owners]

    def _prepare(self, options: dict[str, Any], kept: Mask) -> None:
        for key in ("task", "tasks"):
            if key in options:
                self.set_tasks(options[key], ~kept)

    def _advance(self, actions: Any) -> Outcome:
        count = self.num_actions
        actions = choices(actions, count, self._shape) if count else self._read_actions(actions)
        noise = self._noise.rng if self._draw is None else self._noise.take()
        self._state, rewards, ended = self._rules.step(
            self._tables, self._owners, self._state, actions, noise
        )
        self._elapsed = elapsed = self._elapsed + 1
        terminated, limit = elapsed >= self.horizon, self.max_episode_steps
        truncated = limit is not None and elapsed >= limit
        if ended is False and type(elapsed) is int:
            return rewards, terminated, truncated
        return (
            rewards,
            self._by_lane(terminated if ended is False else terminated | ended),
            self._by_lane(truncated),
        )

    def _by_lane(self, flags: Any) -> Any:
        if type(flags) is bool:
            return (self._all_lanes if flags else self._no_lanes).copy()
        return flags

    def _pass(self, actions: Any) -> None:
        self._read_actions(actions)
        if self._draw is not None:
            self._noise.take()

    def _restart(self, kept: Mask) -> None:
        if kept is self._no_lanes or not np.count_nonzero(kept):
            self._state, self._elapsed = self._first_states(self._noise.rng), 0
        elif len(lanes := (~kept).nonzero()[0]):
            state = self._state.copy()
            state[lanes] = self._rules.start(self._tables, self._owners[lanes], self._noise.rng)
            self._state, self._elapsed = state, self._elapsed * kept

    def _first_states(self, rng: np.random.Generator) -> Any:
        start = self._rules.start(self._tables, self._owners, rng)
        if isinstance(start, np.ndarray):
            return start
        if start != self._common_start[0]:  # states are never changed in place, so it can be kept
            states = np.full(self.num_envs, start)
            self._common_start = start, states, self._rules.observe(states)
        return self._common_start[1]

    def _observe(self) -> Observations:
        _, first, shown = self._common_start
        seen: Observations = (
            shown.copy() if self._state is first else self._rules.observe(self._state)
        )
        return self._timed(seen, self._elapsed) if self.time_feature else seen

    _observe_ended = _observe

    def _frame(self, lane: int) -> Any:
        state = self._state.item(lane) if self._state.ndim == 1 else self._state[lane]
        elapsed = np.broadcast_to(self._elapsed, self.num_envs).item(lane)
        return self._task_frame(self._tasks[self._owners.item(lane)], state, elapsed)

    def close_extras(self, **_: Any) -> None:
        # Gymnasium also closes an env that refused its arguments.
        if not getattr(self, "_borrowed", True):
            ask(self.dynamics, "close")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": None, "_copies": None}  # both are views of the tasks

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tables = self._rules.tables(self._tasks)
