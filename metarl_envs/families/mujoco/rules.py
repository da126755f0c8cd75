"""A robot that is paid for its torso's motion, less the cost of its torques."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from metarl_envs.checks import whole
from metarl_envs.families.mujoco.simulator import simulator
from metarl_envs.limits import MAX_HORIZON
from metarl_envs.tasks.records import Floats, Task, Tasks

_START_NOISE = 0.1


@dataclass(frozen=True)
class RobotDynamics:
    """Starts and physics are those of Gymnasium's env of the same model."""

    robot: str
    horizon: int
    target: str
    """The name of a task's one array."""
    target_shape: tuple[int, ...]
    pay: Callable[[Floats, Floats, Floats], Floats]
    """Of each lane's target, `qpos` after the step, and speed along x during it."""
    control_cost: float
    unseen: int
    """How many coordinates at the start of `qpos`, which say where the robot is, it cannot see."""
    highest: float | None = None
    """An episode ends when a free torso's height leaves the range from 0 to this."""

    def __post_init__(self) -> None:
        vars(self).update(horizon=whole("horizon", self.horizon, 1, MAX_HORIZON))

    @property
    def observation_space(self) -> Box:
        model = simulator(self.robot).model
        return Box(-np.inf, np.inf, (model.nq + model.nv - self.unseen,), np.float32)

    @property
    def action_space(self) -> Box:
        return Box(-1.0, 1.0, (simulator(self.robot).model.nu,), np.float32)

    @property
    def task_shapes(self) -> dict[str, tuple[int, ...]]:
        return {self.target: self.target_shape}

    def start(self, tables: Tasks, task: NDArray[np.intp], rng: np.random.Generator) -> Floats:
        model, lanes = simulator(self.robot).model, len(task)
        positions = model.qpos0 + rng.uniform(-_START_NOISE, _START_NOISE, (lanes, model.nq))
        velocities = _START_NOISE * rng.standard_normal((lanes, model.nv))
        return np.column_stack([np.zeros(lanes), positions, velocities])

    def step(
        self, tables: Tasks, task: NDArray[np.intp], state: Floats, action: Floats, rng: Any
    ) -> tuple[Floats, Floats, Any]:
        physics, torques = simulator(self.robot), np.clip(action, -1.0, 1.0)
        after = physics.step(state, torques)
        qpos, speed = after[:, 1:], (after[:, 1] - state[:, 1]) / physics.seconds
        rewards = self.pay(tables.arrays[self.target][task], qpos, speed)
        rewards -= self.control_cost * np.square(torques).sum(axis=1)
        if self.highest is None:
            return after, rewards, False
        return after, rewards, ~((qpos[:, 2] >= 0) & (qpos[:, 2] <= self.highest))

    def observe(self, state: Floats) -> NDArray[np.float32]:
        return state[:, 1 + self.unseen :].astype(np.float32)

    def scene(self, task: Task, state: Floats, title: str) -> Any:
        from metarl_envs.families.mujoco.frames import RobotScene  # loads Pillow

        limbs = simulator(self.robot).limbs(np.ravel(state))
        return RobotScene(title, self.target, task.arrays[self.target], limbs)
