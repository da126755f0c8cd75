"""Figures from the literature, to stand beside ours. They were measured on other sampled tasks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from metarl_envs.files import read_json


@dataclass(frozen=True)
class Figure:
    """A published result: a `mean` or, in papers on games, its `share` of the optimum."""

    method: str
    source: str
    agent: str | None = None
    """Our built-in agent for the same method."""
    mean: float | None = None
    share: float | None = None
    curve: tuple[float, ...] = ()
    """Returns after 0, 1, ... updates."""
    unlike: str = ""
    """How its rules or its measure differ from the suite's; empty if it is like for like."""

    def value(self, optimal: float | None) -> float:
        """As a mean, on a suite with this optimum."""
        return (optimal or math.nan) * (self.share or 0.0) if self.mean is None else self.mean

    @property
    def label(self) -> str:
        return f"{self.method} (published{', not like for like' * bool(self.unlike)})"


def _read() -> dict[str, list[Figure]]:
    """The file has an entry for each source, with one measure by suite and method."""
    figures: dict[str, list[Figure]] = {}
    for paper in read_json(Path(__file__).with_suffix(".json")):
        for suite, values in paper["suites"].items():
            for method, value in values.items():
                fields = {paper["measure"]: value, "unlike": paper.get("unlike", "")}
                if paper["measure"] == "curve":
                    fields |= {"curve": tuple(value), "mean": value[1]}
                agent = paper.get("agents", {}).get(method)
                figure = Figure(method, paper["source"], agent, **fields)
                figures.setdefault(suite, []).append(figure)
    return figures


PUBLISHED: Mapping[str, list[Figure]] = _read()
"""For each suite that has any."""
