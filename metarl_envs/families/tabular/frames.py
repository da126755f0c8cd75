"""A finite MDP as text and as a picture."""

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import BLUE, FAINT, GREEN, INK, RED, Canvas
from metarl_envs.rendering.tasks import TaskScene

_LABELLED = 16  # the most states or actions that still leave room for their numbers


class TabularScene(TaskScene):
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
