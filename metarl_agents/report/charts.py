"""Line charts as SVG. Names stay out of the pictures: the page sets the legends."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from metarl_agents.results.statistics import Floats

_INK, _GRID = "#4b5563", "#e8ebef"
_FEW_POINTS = 12


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    x: ArrayLike
    y: ArrayLike
    half_widths: Floats | None = None
    dashed: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: Sequence[Line]
    top: float | None = None
    """Cuts off a line that would flatten the others."""

    @property
    def legend(self) -> list[Line]:
        return list({line.label: line for line in self.lines}.values())

    def data_uri(self) -> str:
        from matplotlib import style  # slow to import; not pyplot, whose state is the user's

        settings = {"svg.fonttype": "none", "svg.hashsalt": "metarl", "font.size": 9.5}
        with style.context(["default", settings]):
            return "data:image/svg+xml;base64," + base64.b64encode(self._svg()).decode()

    def _svg(self) -> bytes:
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        figure = Figure(figsize=(5.2, 3.3))
        figure.subplots_adjust(left=0.11, right=0.97, bottom=0.14, top=0.97)
        axes = figure.subplots()
        for line in reversed(self.lines):  # the best on top
            x, y = np.asarray(line.x), np.asarray(line.y)
            if line.half_widths is not None:
                low, high = y - line.half_widths, y + line.half_widths
                axes.fill_between(x, low, high, color=line.colour, alpha=0.13, linewidth=0)
            marker = "o" if len(x) <= _FEW_POINTS and not line.dashed else ""
            stroke = "--" if line.dashed else "-"
            axes.plot(x, y, marker + stroke, color=line.colour, linewidth=1.5, markersize=3)
        if self.top is not None:
            axes.set_ylim(0, self.top)
        axes.set_xlabel(self.x_label, color=_INK)
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        axes.tick_params(colors=_INK, length=0)
        axes.spines[:].set_visible(False)
        axes.grid(color=_GRID)
        axes.set_axisbelow(True)
        picture = io.BytesIO()
        figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
        return picture.getvalue()
