"""The frame of a game that draws none of its own: each agent's observation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metarl_envs.games.protocol import Game, State
from metarl_envs.rendering.canvas import Canvas

_MOST_SHOWN = 12


@dataclass(frozen=True)
class PlainScene:
    rules: Game
    state: State
    over: bool

    def _title(self) -> str:
        return type(self.rules).__name__ + " is over" * self.over

    def _lines(self) -> list[str]:
        lines = []
        for agent, name in enumerate(self.rules.agents):
            seen = self.rules.observe(self.state, agent)
            numbers = " ".join(f"{value:.2g}" for value in seen[:_MOST_SHOWN])
            lines.append(f"{name} sees {numbers}{' ...' * (len(seen) > _MOST_SHOWN)}")
        return lines

    def text(self) -> str:
        return " | ".join([self._title(), *self._lines()])

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self._title())
        for row, line in enumerate(self._lines()[:_MOST_SHOWN]):
            canvas.text((320, 75 + 27 * row), line)
        return canvas.pixels()
