"""A robot's limbs from the side and from above, drawn without OpenGL."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, Canvas, Point
from metarl_envs.tasks.records import Floats

_SIDE_SCALE, _ABOVE_SCALE = 110, 36  # pixels a metre


@dataclass(frozen=True)
class RobotScene:
    """The side view follows the robot; the view from above holds the start at its centre."""

    title: str
    name: str
    target: Floats
    limbs: list[tuple[Floats, Floats, float]]

    @property
    def _torso(self) -> Floats:
        return (self.limbs[0][0] + self.limbs[0][1]) / 2

    def _facts(self) -> str:
        place, target = np.round(self._torso[:2], 2).tolist(), np.round(self.target, 2).tolist()
        return f"at {place} | {self.name} {target}"

    def text(self) -> str:
        return f"{self.title} | {self._facts()}"

    def picture(self) -> NDArray[np.uint8]:
        canvas, torso = Canvas(self.title), self._torso
        scale = min(_ABOVE_SCALE, 120 / (1 + np.abs(torso[:2]).max()))

        def side(x: float, y: float, z: float) -> Point:
            return 175 + (x - torso[0]) * _SIDE_SCALE, 290 - z * _SIDE_SCALE

        def above(x: float, y: float, z: float = 0) -> Point:
            return 495 + x * scale, 210 - y * scale

        canvas.line((15, 290), (335, 290))
        for metre in range(math.ceil(torso[0] - 1.4), math.ceil(torso[0] + 1.4)):
            canvas.text(side(metre, 0, -0.15), f"{metre} m", 13, FAINT)
        canvas.line((365, 210), (625, 210))
        canvas.line((495, 80), (495, 340))
        if self.target.shape == (2,):
            canvas.disc(above(*self.target), 9, GOLD)
        for view, pixels in ((side, _SIDE_SCALE), (above, scale)):
            for start, end, radius in self.limbs:
                canvas.line(view(*start), view(*end), BLUE, 2 * radius * pixels)
                for point in (start, end):
                    canvas.disc(view(*point), radius * pixels, BLUE)
        canvas.text((320, 380), self._facts(), 14)
        return canvas.pixels()
