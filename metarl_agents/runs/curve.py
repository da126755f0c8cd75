"""The learning-curve picture."""

import io
import math
from collections.abc import Sequence

from metarl_agents.runs.metrics import Metrics

_MOST_POINTS = 400


def binned(metrics: Metrics, keys: Sequence[str]) -> dict[str, list[tuple[float, float]]]:
    """For each key, (iteration, value) averaged over runs of rows; a row may lack a key."""
    width = max(1, math.ceil(len(metrics) / _MOST_POINTS))
    sums: dict[str, dict[int, tuple[float, float, int]]] = {key: {} for key in keys}
    for index, row in enumerate(metrics):
        for key, bins in sums.items():
            if row.get(key) is not None:
                x, y, count = bins.get(index // width, (0.0, 0.0, 0))
                bins[index // width] = (x + row["iteration"], y + row[key], count + 1)
    return {
        key: [(x / count, y / count) for x, y, count in bins.values()]
        for key, bins in sums.items()
        if bins
    }


def draw_curves(metrics: Metrics, keys: Sequence[str], title: str) -> bytes:
    """A PNG of the metrics named by `keys`."""
    from matplotlib.figure import Figure  # slow to import; not pyplot, whose state is the user's
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7, 4))
    figure.subplots_adjust(left=0.09, right=0.97, bottom=0.13, top=0.91)
    axes = figure.subplots()
    curves = binned(metrics, keys)
    for index, (key, points) in enumerate(curves.items()):  # the first on top
        marker = "o" if len(points) < 25 else None
        axes.plot(*zip(*points, strict=True), marker=marker, ms=4, label=key, zorder=9 - index)
    if curves:
        axes.legend(frameon=False, loc="lower right")
    axes.set_title(title, parse_math=False)
    axes.set_xlabel("iteration")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
