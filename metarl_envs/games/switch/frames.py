"""One day of the switch riddle, as text and as a picture."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, GREEN, INK, PANEL, RED, Canvas, Point

if TYPE_CHECKING:
    from metarl_envs.games.switch.rules import SwitchRules


@dataclass(frozen=True)
class RiddleScene:
    rules: "SwitchRules"
    day: int
    visited: int
    switch: int
    occupant: int
    result: float | None

    def _has_been(self, prisoner: int) -> bool:
        return prisoner == self.occupant or bool(self.visited >> prisoner & 1)

    def _title(self) -> str:
        return f"Day {self.day + 1} of {self.rules.days}"

    def _switch(self) -> str:
        return ("off", "on")[self.switch] if self.rules.message_bits == 1 else str(self.switch)

    def _caption(self) -> str:
        name = f"Prisoner {self.occupant}"
        if self.result is None:
            sees = f"finds the switch {self._switch()}, may set it, and"
            return f"{name} {sees if self.rules.message_bits else 'is in the room, and'} may tell."
        if self.result > 0:
            return f"{name} tells, and all have been in the room: +1"
        if self.result < 0:
            return f"{name} tells, but not all have been in the room: -1"
        return "The days are up and nobody has told: 0"

    def text(self) -> str:
        been = " ".join(str(p) for p in range(self.rules.num_agents) if self._has_been(p))
        return f"{self._title()} | been in the room: {been} | {self._caption()}"

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self._title())
        self._draw_cells(canvas)
        self._draw_room(canvas)
        colour = INK if not self.result else GREEN if self.result > 0 else RED
        canvas.text((320, 338), self._caption(), 18, colour)
        goal = "Each day one prisoner is drawn at random. Tell once all have been in the room."
        canvas.text((320, 374), goal, 13, FAINT)
        return canvas.pixels()

    def _draw_cells(self, canvas: Canvas) -> None:
        canvas.text((190, 66), "Cells (green: has been in the room)", 14)
        count = self.rules.num_agents
        columns = count if count <= 4 else math.ceil(math.sqrt(1.5 * count))
        rows = math.ceil(count / columns)
        side = min(340 / columns, 226 / rows)
        for prisoner in range(count):
            row, column = divmod(prisoner, columns)
            x, y = 190 + (column - (columns - 1) / 2) * side, 195 + (row - (rows - 1) / 2) * side
            half = 0.46 * side
            canvas.box((x - half, y - half), (x + half, y + half), PANEL)
            if prisoner != self.occupant:
                colour = GREEN if self._has_been(prisoner) else FAINT
                _draw_prisoner(canvas, (x, y), 0.36 * side, prisoner, colour)

    def _draw_room(self, canvas: Canvas) -> None:
        canvas.text((505, 66), "The room", 14)
        canvas.box((390, 82), (620, 308), "#fff6d6" if self.switch else "#d5dbe3", 8)
        if self.rules.message_bits:
            canvas.line((505, 82), (505, 110), INK, 2)
            canvas.disc((505, 130), 23, INK)
            canvas.disc((505, 130), 21, GOLD if self.switch else "white")
            canvas.text((505, 130), self._switch())
        _draw_prisoner(canvas, (505, 240), 46, self.occupant, BLUE)
        if self.result:
            canvas.box((532, 172), (612, 204), "white", 12)
            canvas.text((572, 188), "All been!")


def _draw_prisoner(canvas: Canvas, centre: Point, size: float, number: int, colour: str) -> None:
    x, y = centre
    canvas.disc((x, y - 0.62 * size), 0.38 * size, colour)
    canvas.box((x - 0.6 * size, y - 0.16 * size), (x + 0.6 * size, y + size), colour, int(size / 4))
    canvas.text((x, y + 0.42 * size), str(number), int(0.7 * size), "white")
