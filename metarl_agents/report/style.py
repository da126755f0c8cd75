"""How every figure looks, and how it becomes a file. Matplotlib is slow to import, so it waits."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from metarl_agents.report.labels import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

FigureFormat = Literal["pdf", "svg", "png"]
Colours = Mapping[str, str]

INK, FAINT = "#1f2937", "#9ca3af"
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),  # Okabe and Ito's
    *("#332288", "#882255", "#999933", "#8a5a3c", "#44aa99", "#aa4499", "#ee6677", "#117733"),
)
MARKERS = "osD^vPX"
"""So that lines can be told apart in grey print."""
_FIXED = {"oracle": INK, "random": FAINT}
_MOST_INSIDE, _LONGEST_INSIDE = 4, 26
"""A legend with more entries, or longer ones, would cover the lines."""

_PAPER: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "metarl",
}
_UNDATED: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def choose_colours(groups: Sequence[Sequence[str]], fixed: Colours | None = None) -> dict[str, str]:
    """A colour for each label, to keep across figures: the least used among those seen with it."""
    chosen = {**_FIXED, **(fixed or {})}
    for name in (name for group in groups for name in group if name not in chosen):
        beside = [chosen.get(other) for group in groups if name in group for other in group]
        chosen[name] = min(PALETTE, key=beside.count)
    return chosen


def literal(text: str) -> str:
    """For matplotlib, which reads $...$ as an equation and hides a label that starts with _."""
    return " " * text.startswith("_") + printable(text).replace("$", r"\$")


def check_axes(ax: Any) -> None:
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes):
        raise TypeError(
            f"the first argument must be a matplotlib Axes, as from `figure, ax = plt.subplots()`;"
            f" got {type(ax).__name__}"
        )


def dress(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(literal(x_label))
    ax.set_ylabel(literal(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e8ebef", linewidth=0.7)
    ax.set_axisbelow(True)


def whole_ticks(ax: Axes) -> None:
    """On the x axis, written as 20k and 1.5M."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def add_legend(ax: Axes, entries: Mapping[str, Artist], *, outside: bool = False) -> None:
    outside |= len(entries) > _MOST_INSIDE or max(map(len, entries), default=0) > _LONGEST_INSIDE
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.02, 0.5)} if outside else {}
    labels = [literal(label) for label in entries]
    ax.legend(list(entries.values()), labels, frameon=False, fontsize="small", **place)


def picture(
    draw: Callable[..., object],
    format: FigureFormat,
    size: tuple[float, float] = (4.0, 2.8),
    panels: int = 1,
    dpi: int = 300,
) -> bytes:
    """The file of `draw(*axes)`. It leaves pyplot and the user's style alone."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _PAPER]):
        figure = Figure(figsize=size)
        draw(*figure.subplots(1, panels, squeeze=False)[0])
        file = io.BytesIO()
        metadata = _UNDATED.get(format)
        figure.savefig(
            file, format=format, dpi=dpi, bbox_inches="tight", pad_inches=0.04, metadata=metadata
        )
    return file.getvalue()
