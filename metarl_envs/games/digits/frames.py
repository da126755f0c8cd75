"""One step of a digit game, as text and as a picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.games.protocol import State
from metarl_envs.rendering.canvas import FAINT, GOLD, GREEN, INK, PANEL, RED, Canvas

_INKS = {1: [("", INK)], 2: [("red ", RED), ("green ", GREEN)]}
_MIDDLES, _TOP, _SIDE = (135, 505), 88, 196


@dataclass(frozen=True)
class DigitScene:
    rules: Any
    state: State
    actions: tuple[int, int] | None

    def _title(self) -> str:
        return f"Step {self.state[0] + 1} of {self.rules.max_steps}"

    def _sees(self, agent: int) -> str:
        digit, colour = self.rules.dealt(self.state, agent)
        return f"{self.rules.agents[agent]} sees a {_INKS[self.rules.colours][colour][0]}{digit}"

    def _answers(self, agent: int) -> str:
        if self.actions is None:
            return ""
        answer = self.actions[agent] % self.rules.num_actions
        return f"answers {answer}: {self.rules.earned(self.state, agent, answer):+g}"

    def _caption(self) -> str:
        if self.actions is not None:
            return f"The team earns {self.rules.step(self.state, self.actions)[1]:+g}"
        return "Each answers." if self.state[0] == self.rules.max_steps - 1 else "Each sends a bit."

    def text(self) -> str:
        parts = [self._title()]
        for agent in range(2):
            bit = self.state[1 + agent]
            facts = self._sees(agent), f"hears {bit}" if bit >= 0 else "", self._answers(agent)
            parts.append(", ".join(filter(None, facts)))
        return " | ".join([*parts, self._caption()])

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self._title())
        for agent, middle in enumerate(_MIDDLES):
            canvas.text((middle, 68), self._sees(agent), 14)
            self._draw_image(canvas, agent, middle - _SIDE / 2)
            canvas.text((middle, 303), self._answers(agent))
            # The arrow to this agent carries the bit that it hears.
            way, y = 2 * agent - 1, 222 - 72 * agent
            tip = 320 + 70 * way
            for start in ((320 - 70 * way, y), (tip - 10 * way, y - 8), (tip - 10 * way, y + 8)):
                canvas.line(start, (tip, y), FAINT, 2)
            if (bit := self.state[1 + agent]) >= 0:
                canvas.disc((320, y), 21, GOLD)
                canvas.text((320, y), str(bit), 18)
        canvas.text((320, 338), self._caption(), 18)
        canvas.text((320, 374), self.rules.goal, 13, FAINT)
        return canvas.pixels()

    def _draw_image(self, canvas: Canvas, agent: int, left: float) -> None:
        digits = self.rules.digits
        image = digits.seen(self.state[3 + agent]).reshape(digits.shape)
        ink = _INKS[self.rules.colours][self.state[5 + agent]][1]
        paper, full = (np.array(list(bytes.fromhex(colour[1:]))) for colour in (PANEL, ink))
        side = _SIDE / max(image.shape)
        canvas.box((left, _TOP), (left + _SIDE, _TOP + _SIDE), PANEL, 0)
        for row, column in np.argwhere(image):
            shade = (paper + image[row, column] * (full - paper)).astype(np.uint8)
            x, y = left + column * side, _TOP + row * side
            canvas.box((x, y), (x + side, y + side), f"#{shade.tobytes().hex()}", 0)
