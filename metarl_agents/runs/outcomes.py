"""What a sweep gives back: each run's scores or error, and one table over seeds."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metarl_agents.runs.grid import spell


@dataclass(frozen=True)
class Outcome:
    """One run of a sweep. It has either `scores` or an `error`."""

    varied: dict[str, Any]
    seed: int
    folder: Path
    scores: dict[str, float | None] | None = None
    error: str | None = None


def _over_seeds(values: list[float]) -> str:
    if not values:
        return "-"
    mean = f"{statistics.fmean(values):.4g}"
    return f"{mean} ({statistics.stdev(values):.2g})" if len(set(values)) > 1 else mean


@dataclass(frozen=True)
class Sweep:
    """The runs of a sweep, settings first and seeds within them. `print` gives the table."""

    runs: list[Outcome]

    @property
    def failed(self) -> list[Outcome]:
        return [run for run in self.runs if run.error is not None]

    def __str__(self) -> str:
        groups: dict[Path, list[Outcome]] = {}
        for run in self.runs:
            groups.setdefault(run.folder.parent, []).append(run)
        names = list(dict.fromkeys(name for run in self.runs for name in run.scores or ()))
        rows = [[*self.runs[0].varied, "seeds", *names]]
        for group in groups.values():
            scores = [run.scores for run in group if run.scores is not None]
            columns = [[v for s in scores if (v := s.get(name)) is not None] for name in names]
            settings = map(spell, group[0].varied.values())
            rows.append([*settings, f"{len(scores)}/{len(group)}", *map(_over_seeds, columns)])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        lines.append("Mean (standard deviation) over the seeds that finished.")
        return "\n".join(lines + [f"failed: {run.folder}: {run.error}" for run in self.failed])
