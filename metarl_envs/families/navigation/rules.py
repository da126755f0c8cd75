"""A point that moves towards a hidden goal in the plane. Its state is a complex number, x + iy."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from metarl_envs.arrays import namespace
from metarl_envs.checks import whole
from metarl_envs.families.protocol import KnowingPolicy, PerLane, task_index
from metarl_envs.limits import MAX_HORIZON
from metarl_envs.tasks.records import Floats, Task, Tasks
from metarl_envs.tasks.validation import as_tasks

MAX_SPEED = 0.1
"""Along each axis."""


def _clip(speed: float) -> float:
    return MAX_SPEED if speed > MAX_SPEED else -MAX_SPEED if speed < -MAX_SPEED else speed


@dataclass(frozen=True)
class NavigationDynamics:
    """The action is a velocity, clipped; the reward is minus the distance left."""

    horizon: int

    task_shapes: ClassVar[dict[str, tuple[int, ...]]] = {"goal": (2,)}
    goal_radius: ClassVar[float] = 0.01

    def __post_init__(self) -> None:
        vars(self).update(horizon=whole("horizon", self.horizon, 1, MAX_HORIZON))

    @property
    def observation_space(self) -> Box:
        reach = MAX_SPEED * (self.horizon + 1)  # a step's margin for rounding
        return Box(-reach, reach, (2,), np.float32)

    @property
    def action_space(self) -> Box:
        return Box(-MAX_SPEED, MAX_SPEED, (2,), np.float32)

    def goals(self, tasks: Tasks) -> Floats:
        """(tasks, 2)"""
        return tasks.goal

    def outcome(self, distance: PerLane) -> tuple[PerLane, PerLane]:
        """The reward, and whether the episode ends, at this distance from the goal."""
        return -distance, distance < self.goal_radius

    def tables(self, tasks: Tasks) -> tuple[Any, ...]:
        return tuple(self.goals(tasks).T.copy())

    def scalar_tables(self, tasks: Tasks) -> tuple[Any, ...]:
        return tuple(self.goals(tasks).T.tolist())

    def start(self, tables: Any, task: PerLane, rng: Any) -> complex:
        return 0j

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, rng: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        if type(action) is list:
            state = state + complex(_clip(action[0]), _clip(action[1]))
        else:
            xp = namespace(action)
            velocity = xp.minimum(xp.maximum(action.ravel(), -MAX_SPEED), MAX_SPEED)
            state = state + velocity.view(complex)
        goal_x, goal_y = tables
        distance = ((state.real - goal_x[task]) ** 2 + (state.imag - goal_y[task]) ** 2) ** 0.5
        reward, ended = self.outcome(distance)
        return state, reward, ended

    def observe(self, state: PerLane) -> PerLane:
        xp = np if type(state) is complex else namespace(state)  # a tenth of a single step
        return xp.array(state, np.complex64)[..., None].view(np.float32)

    def optimal_policy(self, tasks: Tasks) -> KnowingPolicy:
        """Full speed along both axes makes every step's distance the least possible."""
        goals = self.goals(tasks)

        def act(observations: NDArray[Any], steps: Any, earned: Any) -> NDArray[np.float32]:
            gap: Floats = goals[task_index(observations)] - self.positions(observations)
            return gap.clip(-MAX_SPEED, MAX_SPEED).astype(np.float32)

        return act

    def optimal_values(self, tasks: Tasks) -> Floats:
        tables, goals = self.tables(tasks), self.goals(tasks)
        returns, lanes = np.zeros(len(tasks)), np.arange(len(tasks))
        points = np.zeros(len(tasks), np.complex128)
        for _ in range(self.horizon):
            gap = goals[lanes] - points[:, None].view(np.float64)
            points, rewards, ended = self.step(tables, lanes, points, gap, None)
            returns[lanes] += rewards
            going_on = ~np.broadcast_to(ended, len(lanes))
            lanes, points = lanes[going_on], points[going_on]
            if not len(lanes):
                break
        return returns

    def positions(self, observations: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(observations)[..., :2]

    def landmarks(self, task: Task) -> dict[str, tuple[float, float]]:
        x, y = self.goals(as_tasks(task))[0].tolist()
        return {"goal": (x, y)}

    def scene(self, task: Task, state: complex, title: str) -> Any:
        from metarl_envs.families.navigation.frames import SquareScene  # Pillow loads only now

        return SquareScene(title, state, complex(*self.landmarks(task)["goal"]), self.goal_radius)


@dataclass(frozen=True)
class SemiCircleDynamics(NavigationDynamics):
    """The goal is on the unit circle, and each step that ends near it pays 1."""

    task_shapes: ClassVar[dict[str, tuple[int, ...]]] = {"angle": ()}
    goal_radius: ClassVar[float] = 0.2

    def goals(self, tasks: Tasks) -> Any:
        xp = namespace(tasks.angle)
        return xp.stack([xp.cos(tasks.angle), xp.sin(tasks.angle)], axis=-1)

    def outcome(self, distance: PerLane) -> tuple[PerLane, PerLane]:
        return (distance <= self.goal_radius) * 1.0, False

    def scene(self, task: Task, state: complex, title: str) -> Any:
        from metarl_envs.families.navigation.frames import ArcScene

        return ArcScene(title, state, complex(*self.landmarks(task)["goal"]), self.goal_radius)
