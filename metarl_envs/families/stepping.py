"""Any dynamics in the form that the envs step: for all lanes, or for one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.families.protocol import Dynamics, PerLane
from metarl_envs.tasks.records import Tasks


class Batched:
    """Dynamics that take only arrays. What they return is copied, so they may reuse memory."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, self._dtype = dynamics, dynamics.observation_space.dtype

    def tables(self, tasks: Tasks) -> Any:
        return getattr(self._dynamics, "tables", lambda same: same)(tasks)

    def start(self, tables: Any, task: PerLane, rng: np.random.Generator) -> PerLane:
        state = np.array(self._dynamics.start(tables, task, rng))
        return state if state.ndim else np.full(len(task), state)

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, rng: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        state, rewards, ended = self._dynamics.step(tables, task, state, action.copy(), rng)
        if ended is not False:
            ended = np.full(len(task), ended, np.bool_)
        return np.array(state), np.full(len(task), rewards, np.float64), ended

    def observe(self, state: PerLane) -> NDArray[Any]:
        return np.array(self._dynamics.observe(state), self._dtype)


class OneLane:
    """The same dynamics behind the scalars of a single env, as a batch of one."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._batched = Batched(dynamics)

    def scalar_tables(self, tasks: Tasks) -> Any:
        return self._batched.tables(tasks)

    def start(self, tables: Any, task: int, rng: np.random.Generator) -> Any:
        return self._batched.start(tables, np.array([task]), rng)[0]

    def step(
        self, tables: Any, task: int, state: Any, action: Any, rng: Any
    ) -> tuple[Any, float, bool]:
        noise = tuple(np.array([part]) for part in rng) if isinstance(rng, tuple) else rng
        lane = np.array([task]), np.array([state]), np.array([action])
        states, rewards, ended = self._batched.step(tables, *lane, noise)
        return states[0], rewards.item(), ended is not False and ended.item()

    def observe(self, state: Any) -> Any:
        return self._batched.observe(np.array([state]))[0]


def for_all_lanes(dynamics: Dynamics) -> Any:
    return dynamics if hasattr(dynamics, "scalar_tables") else Batched(dynamics)


def for_one_lane(dynamics: Dynamics) -> Any:
    return dynamics if hasattr(dynamics, "scalar_tables") else OneLane(dynamics)
