"""A sweep's combinations of values, and a folder name for each."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from metarl_agents.legacy.runs import named_without_digest
from metarl_agents.runs.folder import CONFIG
from metarl_agents.runs.modules import digest, label
from metarl_agents.runs.record import read_record
from metarl_agents.runs.settings import plain

MAX_RUNS = 10_000
_LONGEST_NAME = 200  # file systems take 255 bytes


def as_json(value: Any) -> Any:
    """A value of the grid as `sweep.json` holds it; a module by its label."""

    def other(value: Any) -> Any:
        with suppress(TypeError):
            return plain(value)
        return label(value)

    return json.loads(json.dumps(value, default=other), parse_constant=str)


def spell(value: Any) -> str:
    """A value as it is typed on the command line."""
    value = as_json(value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def values_of(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of values, got {values!r}")
    # tolist: NumPy's numbers and arrays as Python's own
    listed = [
        value.tolist() if hasattr(value, "tolist") else value
        for value in itertools.islice(values, MAX_RUNS + 1)
    ]
    if not listed:
        raise ValueError(f"{name} needs at least one value")
    ((most, count),) = Counter(json.dumps(as_json(value)) for value in listed).most_common(1)
    if count > 1:
        raise ValueError(f"{name} lists a value twice: {most}")
    return listed


def combinations(grid: Any, seeds: int) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping) or not all(isinstance(key, str) for key in grid):
        raise TypeError(f"grid must map names to lists of values, got {grid!r:.60}")
    axes = {key: values_of(key, values) for key, values in grid.items()}
    if seeds * math.prod(map(len, axes.values())) > MAX_RUNS:
        raise ValueError(f"the seeds and settings make more than the limit of {MAX_RUNS:,} runs")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _speaks_for_itself(value: Any) -> bool:
    """Whether no other value is written alike, even where case and a last dot do not count."""
    if isinstance(value, list):
        return all(isinstance(item, int | float) for item in value)
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            json.loads(value)
            return False
        return value == value.lower() and not value.endswith(".")
    return not isinstance(value, dict)


def _readable(varied: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return "x".join(quote(spell(item), safe="[],+") for item in value)
        return quote(spell(value), safe="")

    return ",".join(f"{quote(key, safe='')}={text(varied[key])}" for key in sorted(varied))


def seed_configs(folder: Path) -> list[Path]:
    """The config files of the runs of one combination."""
    return sorted(folder.glob(f"seed-*/{CONFIG}"))


def folder_names(out: Path, combined: list[dict[str, Any]]) -> list[str]:
    """Legal on every system, one level deep, and distinct even where case does not count.

    A name that would not tell its values apart from all others ends in a digest of them.
    """
    spelt = [{key: as_json(value) for key, value in varied.items()} for varied in combined]
    readable = [*map(_readable, spelt)]
    uses = Counter(readable)
    existing = {path.name for path in out.iterdir()} if out.is_dir() else set()

    def name(varied: dict[str, Any], text: str) -> str:
        clear = len(text) <= _LONGEST_NAME and all(map(_speaks_for_itself, varied.values()))
        if not clear and text in existing:
            clear = named_without_digest(map(read_record, seed_configs(out / text)))
        if clear and uses[text] == 1:
            return text
        return f"{text[:_LONGEST_NAME]}~{digest(json.dumps(varied, sort_keys=True))}"

    return [*map(name, spelt, readable)]
