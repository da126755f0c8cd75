"""What the cheetah and the ant are asked to do."""

from dataclasses import dataclass

import numpy as np

from metarl_envs.families.mujoco.rules import RobotDynamics
from metarl_envs.streams import frozen_samplers
from metarl_envs.tasks.records import Floats, Tasks


def _along(direction: Floats, qpos: Floats, speed: Floats) -> Floats:
    return direction * speed


def _along_and_alive(direction: Floats, qpos: Floats, speed: Floats) -> Floats:
    return direction * speed + 1.0


def _near_speed(velocity: Floats, qpos: Floats, speed: Floats) -> Floats:
    return -np.abs(speed - velocity)


def _near_place(place: Floats, qpos: Floats, speed: Floats) -> Floats:
    distance: Floats = np.abs(qpos[:, :2] - place).sum(axis=1)
    return -distance


@dataclass(frozen=True)
class _EitherWay:
    horizon: int = 200

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        forwards = frozen_samplers(rng).random_sample(count) < 0.5
        return Tasks({"direction": np.where(forwards, 1.0, -1.0)})


@dataclass(frozen=True)
class HalfCheetahDir(_EitherWay):
    """Run forwards or backwards, as in PEARL and VariBAD."""

    def dynamics(self) -> RobotDynamics:
        return RobotDynamics("half_cheetah", self.horizon, "direction", (), _along, 0.05, unseen=1)


@dataclass(frozen=True)
class HalfCheetahVel:
    """Run at a hidden speed ~ U[0, 3], as in PEARL and VariBAD."""

    horizon: int = 200

    def dynamics(self) -> RobotDynamics:
        return RobotDynamics(
            "half_cheetah", self.horizon, "velocity", (), _near_speed, 0.05, unseen=1
        )

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        return Tasks({"velocity": 3 * frozen_samplers(rng).random_sample(count)})


@dataclass(frozen=True)
class AntDir(_EitherWay):
    """Walk one way or the other along x without jumping too high.

    The reward follows ProMP's, whose episodes have 100 steps and whose actions are divided by 10.
    """

    def dynamics(self) -> RobotDynamics:
        return RobotDynamics(
            "ant", self.horizon, "direction", (), _along_and_alive, 0.5, unseen=2, highest=1.0
        )


@dataclass(frozen=True)
class AntGoal:
    """Walk to a hidden place, uniform in a disc of radius 3, as in ProMP."""

    horizon: int = 200

    def dynamics(self) -> RobotDynamics:
        return RobotDynamics("ant", self.horizon, "place", (2,), _near_place, 0.1, unseen=0)

    def sample(self, rng: np.random.Generator, count: int) -> Tasks:
        turns, areas = frozen_samplers(rng).random_sample((2, count))
        places = 3 * np.sqrt(areas) * np.exp(2j * np.pi * turns)
        return Tasks({"place": np.column_stack([places.real, places.imag])})
