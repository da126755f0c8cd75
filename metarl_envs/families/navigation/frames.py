"""A point and its goal as text and as a picture."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, PANEL, Canvas, Point


@dataclass(frozen=True)
class SquareScene:
    """The square that goals are drawn from, in a view that widens to hold the agent too."""

    title: str
    agent: complex
    goal: complex
    radius: float

    least_reach = 0.6

    def text(self) -> str:
        agent, goal = (f"({z.real:+.3f}, {z.imag:+.3f})" for z in (self.agent, self.goal))
        return f"{self.title} | at {agent} | goal {goal}"

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self.title)
        self._goals(canvas)
        canvas.line((160, 210), (480, 210))
        canvas.line((320, 50), (320, 370))
        canvas.disc(self._pixel(self.goal), max(11, self.radius * self._scale()), GOLD)
        canvas.disc(self._pixel(self.agent), 7, BLUE)
        canvas.text((320, 384), "blue: the agent; gold: the hidden goal", 13, FAINT)
        return canvas.pixels()

    def _goals(self, canvas: Canvas) -> None:
        canvas.box(self._pixel(-0.5 - 0.5j), self._pixel(0.5 + 0.5j), PANEL)

    def _scale(self) -> float:
        reaches = (1.1 * max(abs(z.real), abs(z.imag)) for z in (self.goal, self.agent))
        return 160 / max(self.least_reach, *reaches)

    def _pixel(self, point: complex) -> Point:
        return 320 + point.real * self._scale(), 210 - point.imag * self._scale()


class ArcScene(SquareScene):
    """The half-circle that goals are drawn from."""

    least_reach = 1.25

    def _goals(self, canvas: Canvas) -> None:
        for start, end in pairwise(np.exp(1j * np.linspace(0, np.pi, 49))):
            canvas.line(self._pixel(start), self._pixel(end), FAINT, 2)
