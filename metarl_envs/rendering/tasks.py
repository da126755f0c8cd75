"""A task and the agent's place in it, as text and as a picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.families.distributions import Distribution, GridWorld, Navigation2D
from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, GREEN, INK, PANEL, RED, Canvas, Point
from metarl_envs.tasks.records import Task

_LABELLED = 16  # the most states or actions that still leave room for their numbers


@dataclass(frozen=True)
class _Scene:
    task: Task
    state: Any
    title: str


class TabularScene(_Scene):
    """The current state among the others, and the mean reward of each action there."""

    def text(self) -> str:
        means = " ".join(f"{mean:+.2f}" for mean in self.task.rewards_mean[self.state])
        return f"{self.title} | state {self.state} | mean reward of each action: {means}"

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self.title)
        means = self.task.rewards_mean
        pitch = min(600 / len(means), 44)
        for state in range(len(means)):
            centre = (320 + (state - (len(means) - 1) / 2) * pitch, 78)
            canvas.disc(centre, 0.42 * pitch, BLUE if state == self.state else FAINT)
            if len(means) <= _LABELLED:
                canvas.text(centre, str(state), colour="white")
        canvas.text((320, 120), f"Mean reward of each action in state {self.state}", 14)
        low, high = min(means.min(), 0), max(means.max(), 0)
        scale = 190 / ((high - low) or 1)
        floor, pitch = 160 + high * scale, 560 / means.shape[1]
        for action, mean in enumerate(means[self.state]):
            x, top = 40 + (action + 0.5) * pitch, floor - mean * scale
            colour = GREEN if mean >= 0 else RED
            canvas.box((x - 0.35 * pitch, top), (x + 0.35 * pitch, floor), colour, 0)
            if means.shape[1] <= _LABELLED:
                canvas.text((x, min(top, floor) - 10), f"{mean:.2f}", 12)
                canvas.text((x, 374), str(action))
        canvas.line((40, floor), (600, floor), INK)
        return canvas.pixels()


class GridScene(_Scene):
    """The agent, and the cells in which staying pays."""

    def _goals(self) -> NDArray[np.bool_]:
        staying = self.task.rewards_mean[:, 0]
        return staying.reshape(round(len(staying) ** 0.5), -1) > 0

    def text(self) -> str:
        marks = np.where(self._goals(), "G", ".")
        marks.flat[self.state] = "*" if marks.flat[self.state] == "G" else "A"
        return "\n".join([self.title, *(" ".join(row) for row in marks)])

    def picture(self) -> NDArray[np.uint8]:
        canvas, goals = Canvas(self.title), self._goals()
        side = 320 / len(goals)
        for cell, ((row, column), goal) in enumerate(np.ndenumerate(goals)):
            x, y, half = 160 + (column + 0.5) * side, 50 + (row + 0.5) * side, 0.47 * side
            canvas.box((x - half, y - half), (x + half, y + half), GOLD if goal else PANEL, 2)
            if cell == self.state:
                canvas.disc((x, y), 0.3 * side, BLUE)
        canvas.text((320, 384), "blue: the agent; gold: the hidden goal", 13, FAINT)
        return canvas.pixels()


class NavigationScene(_Scene):
    """The agent and the goal, in a view that widens to hold both."""

    def text(self) -> str:
        x, y = self.task.goal
        place = f"({self.state.real:+.3f}, {self.state.imag:+.3f})"
        return f"{self.title} | at {place} | goal ({x:+.3f}, {y:+.3f})"

    def picture(self) -> NDArray[np.uint8]:
        canvas, goal = Canvas(self.title), complex(*self.task.goal)
        scale = 160 / max(0.6, *(1.1 * max(abs(z.real), abs(z.imag)) for z in (goal, self.state)))

        def pixel(point: complex) -> Point:
            return 320 + point.real * scale, 210 - point.imag * scale

        canvas.box(pixel(-0.5 - 0.5j), pixel(0.5 + 0.5j), PANEL)
        canvas.line((160, 210), (480, 210))
        canvas.line((320, 50), (320, 370))
        canvas.disc(pixel(goal), 11, GOLD)
        canvas.disc(pixel(self.state), 7, BLUE)
        canvas.text((320, 384), "blue: the agent; gold: the hidden goal", 13, FAINT)
        return canvas.pixels()


_SCENES: dict[type, type[_Scene]] = {GridWorld: GridScene, Navigation2D: NavigationScene}


def task_scene(distribution: Distribution, task: Task, state: Any, elapsed: int) -> _Scene:
    kind = type(distribution)
    return _SCENES.get(kind, TabularScene)(task, state, f"{kind.__name__}, step {elapsed}")
