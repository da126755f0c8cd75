"""A room as text and as a picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, GREEN, PANEL, Canvas

_COLOURS = {"door": ("green", GREEN)}


@dataclass(frozen=True)
class RoomScene:
    """The agent, and the hidden cells but for the first `found`, which pay no more."""

    title: str
    size: int
    agent: int
    hidden: dict[str, int]
    found: int

    def _marks(self) -> dict[int, str]:
        """Of two things in one cell, the one sought first shows."""
        return {cell: name for name, cell in reversed(list(self.hidden.items())[self.found :])}

    def _heading(self) -> str:
        found = list(self.hidden)[: self.found]
        return f"{self.title}, found the {' and the '.join(found)}" if found else self.title

    def text(self) -> str:
        marks = np.full((self.size, self.size), ".")
        for cell, name in self._marks().items():
            marks.flat[cell] = name[0].upper()
        marks.flat[self.agent] = "A" if marks.flat[self.agent] == "." else "*"
        return "\n".join([self._heading(), *(" ".join(row) for row in marks)])

    def picture(self) -> NDArray[np.uint8]:
        canvas, side, marks = Canvas(self._heading()), 320 / self.size, self._marks()
        colours = {name: _COLOURS.get(name, ("gold", GOLD)) for name in self.hidden}
        for cell in range(self.size**2):
            row, column = divmod(cell, self.size)
            x, y, half = 160 + (column + 0.5) * side, 50 + (row + 0.5) * side, 0.47 * side
            colour = colours[marks[cell]][1] if cell in marks else PANEL
            canvas.box((x - half, y - half), (x + half, y + half), colour, 2)
            if cell == self.agent:
                canvas.disc((x, y), 0.3 * side, BLUE)
        legend = [f"{word}: the hidden {name}" for name, (word, _) in colours.items()]
        canvas.text((320, 384), "; ".join(["blue: the agent", *legend[:2]]), 13, FAINT)
        return canvas.pixels()
