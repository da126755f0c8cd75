"""A small drawing surface with the project's colours."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 640, 400
INK, FAINT, PANEL = "#1f2933", "#9aa5b1", "#eef1f5"
BLUE, GREEN, RED, GOLD = "#2f6fde", "#1f9d55", "#d64545", "#f7c948"

Point = tuple[float, float]
_ZOOM = 2  # drawn large and then shrunk, which smooths the edges


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size * _ZOOM)


class Canvas:
    def __init__(self, title: str) -> None:
        self._image = Image.new("RGB", (WIDTH * _ZOOM, HEIGHT * _ZOOM), "white")
        self._pen = ImageDraw.Draw(self._image)
        self.text((WIDTH / 2, 26), title, size=20)

    def text(self, centre: Point, words: str, size: int = 15, colour: str = INK) -> None:
        (place,) = _zoomed([centre])
        self._pen.text(place, words, colour, _font(max(size, 1)), anchor="mm")

    def box(self, corner: Point, opposite: Point, colour: str, radius: int = 4) -> None:
        first, second = np.sort([corner, opposite], axis=0)
        self._pen.rounded_rectangle(_zoomed([first, second]), radius * _ZOOM, colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        x, y = centre
        self._pen.ellipse(_zoomed([(x - radius, y - radius), (x + radius, y + radius)]), colour)

    def line(self, start: Point, end: Point, colour: str = FAINT, width: float = 1) -> None:
        self._pen.line(_zoomed([start, end]), colour, max(1, round(width * _ZOOM)))

    def pixels(self) -> NDArray[np.uint8]:
        """(height, width, 3)."""
        return np.array(self._image.reduce(_ZOOM))


def _zoomed(points: Sequence[Point]) -> list[Point]:
    return [(x * _ZOOM, y * _ZOOM) for x, y in points]
