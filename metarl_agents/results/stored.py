"""Our own runs, which ship with the package. `python -m benchmarks run` makes them."""

import zlib
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metarl_agents.results.records import Record
from metarl_agents.results.storage import from_object
from metarl_envs.files import check_format, read_json

FOLDER = Path(__file__).parents[1] / "stored"
FORMAT = "metarl-stored-run"
FORMAT_VERSION = 1
ARRAYS = ("totals", "curve", "curve_half_widths")


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredRun:
    """One agent with one seed on one problem."""

    problem: str
    agent: str
    """Its algorithm or baseline, then any settings that are not the defaults."""
    seed: int
    commit: str
    cpu_seconds: float
    """Of training; for an agent that does not train, of playing."""
    env_steps: int | None
    iterations: int | None
    scores: dict[str, float | None]
    half_widths: dict[str, float | None]
    """Of the 95% intervals of those scores that have one."""
    short_run: dict[str, float | None]
    """Sums over a run of two iterations, by which to tell whether other code computes the same."""
    metrics: dict[str, list[float | None]]
    """Means over equal stretches of training, and the iteration and env steps at each one's end."""
    curves: list[str]
    """The metrics that show its progress, the main one first."""
    result: Record


class _Packed(Record):
    rounding = 1 / 255


def unpacked(array: Any) -> Any:
    """A long array is stored as one byte an entry, on an even scale that keeps its mean."""
    if not isinstance(array, dict):
        return array
    levels = np.frombuffer(zlib.decompress(b64decode(array["levels"])), np.uint8)
    return (array["low"] + array["step"] * levels.astype(np.float64)).tolist()


def read_stored(path: Path) -> StoredRun:
    check_format(data := read_json(path), FORMAT, FORMAT_VERSION)
    del data["format"], data["format_version"]
    result = data.pop("result")
    record = from_object(result | {key: unpacked(result[key]) for key in ARRAYS})
    return StoredRun(**data, result=_Packed(**vars(record)))


def stored_problems() -> list[str]:
    return sorted(folder.name for folder in FOLDER.glob("*/"))


def stored_runs(problem: str) -> list[StoredRun]:
    """Those that were scored on its test tasks."""
    runs = map(read_stored, sorted((FOLDER / problem).glob("*.json")))
    return [run for run in runs if run.result.split == "test"]
