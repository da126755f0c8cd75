"""One step of the Lewis game, as text and as a picture."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, GREEN, INK, PANEL, RED, Canvas


@dataclass(frozen=True)
class LewisScene:
    num_objects: int
    length: int
    step: int
    target: int
    message: int
    guess: int | None

    def _title(self) -> str:
        return f"Step {self.step + 1} of {self.length + 1}"

    def _caption(self) -> str:
        if self.guess is not None:
            right = self.guess == self.target
            return f"The receiver names object {self.guess}: {'right, +1' if right else 'wrong, 0'}"
        if self.step == self.length:
            return "The receiver names an object."
        return f"The sender sends message {self.step + 1} of {self.length}."

    def text(self) -> str:
        heard = "nothing" if self.message < 0 else self.message
        facts = f"the sender sees object {self.target} | the receiver hears {heard}"
        return f"{self._title()} | {facts} | {self._caption()}"

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self._title())
        verdict = INK if self.guess is None else GREEN if self.guess == self.target else RED
        self._draw_objects(canvas, 135, "The sender sees", self.target, BLUE)
        self._draw_objects(canvas, 505, "The receiver names", self.guess, verdict)
        canvas.line((258, 195), (382, 195), FAINT, 2)
        canvas.line((372, 187), (382, 195), FAINT, 2)
        canvas.line((372, 203), (382, 195), FAINT, 2)
        if self.message >= 0:
            canvas.disc((316, 195), 25, GOLD)
            canvas.text((316, 195), str(self.message), 18)
        canvas.text((320, 338), self._caption(), 18, verdict)
        canvas.text(
            (320, 374), "Both are paid if the receiver names the sender's object.", 13, FAINT
        )
        return canvas.pixels()

    def _draw_objects(
        self, canvas: Canvas, middle: float, label: str, marked: int | None, colour: str
    ) -> None:
        canvas.text((middle, 66), label, 14)
        columns = math.ceil(math.sqrt(self.num_objects))
        rows, side = math.ceil(self.num_objects / columns), 226 / columns
        for number in range(self.num_objects):
            row, column = divmod(number, columns)
            x, y = middle + (column - (columns - 1) / 2) * side, 195 + (row - (rows - 1) / 2) * side
            half, chosen = 0.45 * side, number == marked
            fill = colour if chosen else PANEL
            canvas.box((x - half, y - half), (x + half, y + half), fill, int(side / 10))
            if side > 14:
                canvas.text((x, y), str(number), int(0.4 * side), "white" if chosen else FAINT)
