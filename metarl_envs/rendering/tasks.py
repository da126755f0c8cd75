"""The frame of a family that draws none of its own, and what the others' frames have in common."""

from dataclasses import dataclass
from textwrap import wrap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import Canvas
from metarl_envs.tasks.records import Task


@dataclass(frozen=True)
class TaskScene:
    """The state and the task, as numbers."""

    task: Task
    state: Any
    title: str

    def _facts(self) -> list[str]:
        with np.printoptions(precision=3, suppress=True, threshold=24, linewidth=10**6):
            named = [("state", self.state), *self.task.arrays.items()]
            return [f"{name} {np.squeeze(value)}".replace("\n", "") for name, value in named]

    def text(self) -> str:
        return " | ".join([self.title, *self._facts()])

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self.title)
        for row, line in enumerate(line for fact in self._facts() for line in wrap(fact, 70)):
            canvas.text((320, 80 + 24 * row), line)
        return canvas.pixels()
