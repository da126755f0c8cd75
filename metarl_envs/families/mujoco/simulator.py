"""One MuJoCo model that steps the states of any number of lanes, on threads."""

import functools
import os
import sys
import threading
from pathlib import Path
from typing import Any

import gymnasium

from metarl_envs.extras import require_extra
from metarl_envs.tasks.records import Floats

SUBSTEPS = 5
"""Of the model's 0.01 s, in one step of an env."""


def simulator(robot: str) -> "Simulator":
    """This process's simulator of one of Gymnasium's models. A fork has lost its threads."""
    return _simulator(robot, os.getpid())


@functools.cache
def _simulator(robot: str, process: int) -> "Simulator":
    return Simulator(robot)


def _most_threads() -> int:
    """The cores that this process may use, or fewer if `OMP_NUM_THREADS` begins with a count."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(first) or cores) if first.isdecimal() else cores


class Simulator:
    """A state is a row: the time, then `qpos`, then `qvel`. The model itself is never changed."""

    def __init__(self, robot: str) -> None:
        self._mujoco: Any = require_extra("mujoco", "mujoco")
        assets = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
        self.model: Any = self._mujoco.MjModel.from_xml_path(str(assets / f"{robot}.xml"))
        self.seconds: float = SUBSTEPS * self.model.opt.timestep
        self._most_threads = _most_threads()
        self._pool: Any = None
        self._data: list[Any] = []
        self._lock = threading.Lock()

    def step(self, states: Floats, controls: Floats) -> Floats:
        """Each lane starts its solver cold, so a result depends on no other lane or thread."""
        threads = min(self._most_threads, len(states))
        held = controls[:, None].repeat(SUBSTEPS, axis=1)
        with self._lock:
            if threads > len(self._data):  # one pool, as large as the largest batch has needed
                rollout = require_extra("mujoco.rollout", "mujoco").Rollout
                self._pool = rollout(nthread=threads if threads > 1 else 0)
                self._data = [self._mujoco.MjData(self.model) for _ in range(threads)]
            after: Floats = self._pool.rollout(self.model, self._data, states, held)[0][:, -1]
        return after

    def limbs(self, state: Floats) -> list[tuple[Floats, Floats, float]]:
        """The two ends and the radius of each capsule and sphere of the body."""
        model, data = self.model, self._mujoco.MjData(self.model)
        data.qpos[:] = state[1 : 1 + model.nq]
        self._mujoco.mj_kinematics(model, data)
        halves = data.geom_xmat[:, 2::3] * model.geom_size[:, 1:2]
        parts = zip(data.geom_xpos, halves, model.geom_size[:, 0], model.geom_bodyid, strict=True)
        return [(at - half, at + half, radius) for at, half, radius, body in parts if body]
