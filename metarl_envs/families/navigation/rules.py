"""A point that moves towards a hidden goal in the plane. Points are complex numbers, x + iy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import whole
from metarl_envs.families.protocol import PerLane
from metarl_envs.limits import MAX_HORIZON
from metarl_envs.tasks.records import Tasks

MAX_SPEED = 0.1
"""Along each axis."""
GOAL_RADIUS = 0.01


def as_points(pairs: NDArray[Any]) -> NDArray[np.complex128]:
    """(..., 2) as (...)."""
    return np.ascontiguousarray(pairs, np.float64).view(np.complex128)[..., 0]


def _clip(speed: PerLane) -> PerLane:
    slow = abs(speed) <= MAX_SPEED
    return slow * speed + (speed > MAX_SPEED) * MAX_SPEED - (speed < -MAX_SPEED) * MAX_SPEED


@dataclass(frozen=True)
class NavigationDynamics:
    """The action is a velocity, clipped; the reward is minus the distance left."""

    horizon: int

    start = 0j

    def __post_init__(self) -> None:
        vars(self).update(horizon=whole("horizon", self.horizon, 1, MAX_HORIZON))

    @property
    def task_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"goal": (2,)}

    def tables(self, tasks: Tasks) -> tuple[NDArray[Any], ...]:
        return tasks.goal[:, 0].copy(), tasks.goal[:, 1].copy()

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
        return (np.zeros(shape, np.bool_),)  # motion is deterministic

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, noise: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        goal_x, goal_y = tables
        x, y = state.real + _clip(action.real), state.imag + _clip(action.imag)
        distance = ((x - goal_x[task]) ** 2 + (y - goal_y[task]) ** 2) ** 0.5
        return x + 1j * y, -distance, distance < GOAL_RADIUS

    def observe(self, state: PerLane) -> NDArray[np.float32]:
        return np.array(state, np.complex64)[..., None].view(np.float32)
