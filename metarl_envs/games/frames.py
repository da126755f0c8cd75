"""Frames that several games share: pieces on a grid, rows of cards, and bare observations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_envs.games.protocol import Game, State
from metarl_envs.rendering.canvas import BLUE, FAINT, GOLD, GREEN, INK, PANEL, RED, Canvas

__all__ = ["BLANK", "BLUE", "GOLD", "GREEN", "RED", "CardScene", "GridScene", "Piece", "PlainScene"]

Cell = tuple[int, int]
Card = tuple[object, str]
"""What is written on it, and its colour."""
BLANK: Card = ("-", PANEL)

_MOST_SHOWN = 12


def step_title(steps_gone: int, most: int, actions: Any) -> str:
    """`actions` are those that ended the game, or None while it runs."""
    return f"Step {steps_gone + 1} of {most}" + ("" if actions is None else ": the game is over")


def _ink_on(colour: str) -> str:
    return INK if colour in (GOLD, PANEL) else "white"


class Piece(NamedTuple):
    cell: Cell
    label: str
    colour: str


@dataclass(frozen=True)
class GridScene:
    title: str
    side: int
    cells: Sequence[Cell]
    pieces: Sequence[Piece]
    caption: str
    legend: str

    def text(self) -> str:
        labels = dict.fromkeys(self.cells, ".") | {
            cell: "+".join(piece.label for piece in pieces) for cell, pieces in self._by_cell()
        }
        width = max(2, *map(len, labels.values()))
        lines = [
            " ".join(labels.get((row, column), "").center(width) for column in range(self.side))
            for row in range(self.side)
        ]
        return "\n".join([f"{self.title} | {self.caption}", *map(str.rstrip, lines)])

    def picture(self) -> NDArray[np.uint8]:
        canvas, size = Canvas(self.title), 300 / self.side
        for row, column in self.cells:
            x, y = 170 + column * size, 48 + row * size
            canvas.box((x + 0.5, y + 0.5), (x + size - 0.5, y + size - 0.5), PANEL, 2)
        for (row, column), pieces in self._by_cell():
            across = math.ceil(math.sqrt(len(pieces)))  # pieces that share a cell divide it
            for number, (_, label, colour) in enumerate(pieces):
                down, right = (np.array(divmod(number, across)) + 0.5) / across
                centre = 170 + (column + right) * size, 48 + (row + down) * size
                canvas.disc(centre, 0.47 * size / across, colour)
                letters = int(min(0.6, 1.4 / len(label)) * size / across)
                canvas.text(centre, label, letters, _ink_on(colour))
        canvas.text((320, 365), self.caption, 16)
        canvas.text((320, 387), self.legend, 13, FAINT)
        return canvas.pixels()

    def _by_cell(self) -> list[tuple[Cell, list[Piece]]]:
        cells = {piece.cell for piece in self.pieces}
        return [(cell, [piece for piece in self.pieces if piece.cell == cell]) for cell in cells]


@dataclass(frozen=True)
class CardScene:
    title: str
    rows: Mapping[str, Sequence[Card]]
    caption: str

    def text(self) -> str:
        rows = [
            f"{name}: {' '.join(str(label) for label, _ in cards)}"
            for name, cards in self.rows.items()
        ]
        return " | ".join([self.title, *rows, self.caption])

    def picture(self) -> NDArray[np.uint8]:
        canvas = Canvas(self.title)
        for row, (name, cards) in enumerate(self.rows.items()):
            y, size = 135 + 130 * row, min(80, 600 / len(cards))
            canvas.text((320, y - 55), name, 14)
            for number, (label, colour) in enumerate(cards):
                x, half = 320 + (number - (len(cards) - 1) / 2) * size, 0.45 * size
                canvas.box((x - half, y - half), (x + half, y + half), colour, int(size / 10))
                canvas.text((x, y), str(label), int(0.33 * size), _ink_on(colour))
        canvas.text((320, 355), self.caption, 18)
        return canvas.pixels()


@dataclass(frozen=True)
class PlainScene:
    """For a game that draws no frames of its own."""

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
