"""One MuJoCo model that steps the states of any number of lanes, on threads."""

import functools
import os
import threading
from pathlib import Path
from typing import Any

import gymnasium

from metarl_envs.extras import require_extra
from metarl_envs.tasks.records import Floats

SUBSTEPS = 5
"""Of the model's 0.01 s, in one step of an env."""
_LANES_PER_THREAD = 4  # fewer are not worth waking a thread for


def simulator(robot: str) -> "Simulator":
    """This process's simulator of one of Gymnasium's models. A fork has lost its threads."""
    return _simulator(robot, os.getpid())


@functools.cache
def _simulator(robot: str, process: int) -> "Simulator":
    return Simulator(robot)


def _thread_count() -> int:
    """As OpenMP reads its variable: the first of a list, and all cores for anything but a count."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (int(first) if first.isdecimal() else 0) or os.cpu_count() or 1


class Simulator:
    """A state is a row: the time, then `qpos`, then `qvel`. The model itself is never changed."""

    def __init__(self, robot: str) -> None:
        self._mujoco: Any = require_extra("mujoco", "mujoco")
        assets = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
        self.model: Any = self._mujoco.MjModel.from_xml_path(str(assets / f"{robot}.xml"))
        self.seconds: float = SUBSTEPS * self.model.opt.timestep
        self._threads = _thread_count()
        self._pools: dict[int, tuple[Any, list[Any]]] = {}
        self._lock = threading.Lock()

    def step(self, states: Floats, controls: Floats) -> Floats:
        """Each lane starts its solver cold, so a result depends on no other lane or thread."""
        threads = self._threads if len(states) >= _LANES_PER_THREAD * self._threads else 1
        held = controls[:, None].repeat(SUBSTEPS, axis=1)
        with self._lock:
            if threads not in self._pools:
                rollout = require_extra("mujoco.rollout", "mujoco").Rollout
                data = [self._mujoco.MjData(self.model) for _ in range(threads)]
                self._pools[threads] = rollout(nthread=threads if threads > 1 else 0), data
            pool, data = self._pools[threads]
            after: Floats = pool.rollout(self.model, data, states, held)[0][:, -1]
        return after

    def limbs(self, state: Floats) -> list[tuple[Floats, Floats, float]]:
        """The two ends and the radius of each capsule and sphere of the body."""
        model, data = self.model, self._mujoco.MjData(self.model)
        data.qpos[:] = state[1 : 1 + model.nq]
        self._mujoco.mj_kinematics(model, data)
        halves = data.geom_xmat[:, 2::3] * model.geom_size[:, 1:2]
        parts = zip(data.geom_xpos, halves, model.geom_size[:, 0], model.geom_bodyid, strict=True)
        return [(at - half, at + half, radius) for at, half, radius, body in parts if body]
