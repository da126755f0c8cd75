"""Results files: a JSON list with one self-describing object for each result."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any, get_args

import numpy as np

from metarl_agents.results.records import Protocol, Record, Split, as_list
from metarl_agents.results.statistics import Floats
from metarl_envs.checks import known_keys, one_of, whole
from metarl_envs.files import StrPath, atomic_write, blaming, check_format, expanded, read_json

FORMAT = "metarl-result"
FORMAT_VERSION = 1


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{key} must be text, got {value!r:.60}")
    value.encode()  # JSON can spell a lone surrogate, which no output could hold
    return value


def _number(key: str, value: Any) -> float:
    """JSON has no NaN, which marks what is undefined, such as the interval of one task."""
    if value is None:
        return math.nan
    if type(value) not in (int, float) or not abs(value) < 1e300:
        raise TypeError(f"{key} must be a finite number, got {value!r:.60}")
    return float(value) + 0.0  # -0.0 becomes 0.0, as it does in other JSON tools


def _numbers(key: str, value: Any) -> Floats:
    if not isinstance(value, list):
        raise TypeError(f"{key} must be a list of numbers, got {value!r:.60}")
    return np.array([_number(f"each of {key}", each) for each in value])


def _interval(key: str, value: Any) -> tuple[float, ...]:
    if len(ends := _numbers(key, value)) != 2:
        raise ValueError(f"{key} must be [low, high], got {value!r:.60}")
    return tuple(ends.tolist())


def _fraction(key: str, value: Any) -> Fraction:
    if not re.fullmatch(r"-?\d+/[1-9]\d*", _text(key, value)):
        raise ValueError(f"{key} must be a fraction such as 20/27, got {value!r:.60}")
    return Fraction(value)


def _versions(key: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise TypeError(f"{key} must be an object, got {value!r:.60}")
    return {_text(key, name): _text(key, version) for name, version in value.items()}


_FIELDS: dict[str, Callable[[str, Any], Any]] = {
    "agent": _text,
    "suite": _text,
    "mean": _number,
    "ci95": _interval,
    "score": _number,
    "score_ci95": _interval,
    "regret": _number,
    "regret_ci95": _interval,
    "optimal": _number,
    "random": _number,
    "exact": lambda key, value: None if value is None else _fraction(key, value),
    "protocol": lambda key, value: one_of(key, value, get_args(Protocol)),
    "description": _text,
    "env_id": _text,
    "split": lambda key, value: one_of(key, value, get_args(Split)),
    "seed": lambda key, value: whole(key, value, 0),
    "training_seed": lambda key, value: None if value is None else whole(key, value, 0),
    "tasks_checksum": _text,
    "versions": _versions,
    "curve": _numbers,
    "curve_half_widths": _numbers,
    "totals": _numbers,
}
"""Each stored field of a `Record`, in the file's order, and how it is read."""


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # long, so kept to seven significant digits
        return [_plain(float(f"{each:.7g}")) for each in value.tolist()]
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, str):  # a folder's name may hold bytes that are not text
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, Fraction):
        return f"{value.numerator}/{value.denominator}"
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    return value


def to_object(record: Record) -> dict[str, Any]:
    """The JSON object of a result. Its checksum covers all but `agent`, which may be edited."""
    body = {key: _plain(getattr(record, key)) for key in _FIELDS}
    covered = json.dumps({**body, "agent": None}, sort_keys=True)
    header = {"format": FORMAT, "format_version": FORMAT_VERSION}
    checksum = hashlib.sha256(covered.encode()).hexdigest()[:16]
    return {**header, **body, "num_tasks": record.num_tasks, "checksum": checksum}


def _from_object(data: Any) -> Record:
    check_format(data, FORMAT, FORMAT_VERSION)
    keys = ["format", "format_version", *_FIELDS, "num_tasks", "checksum"]
    known_keys("key", data, keys)
    if missing := [key for key in keys if key not in data]:
        raise ValueError(f"it lacks the key {missing[0]!r}")
    record = Record(**{key: read(key, data[key]) for key, read in _FIELDS.items()})
    if (data["checksum"], data["num_tasks"]) != (to_object(record)["checksum"], record.num_tasks):
        raise ValueError('it does not match its checksum; only "agent" may be edited')
    return record


def dumps(results: Iterable[Record]) -> str:
    """A results file's text, in ASCII, with one result a line."""
    lines = (json.dumps(to_object(result), allow_nan=False) for result in results)
    return "[\n" + ",\n".join(lines) + "\n]\n"


def check_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but results."""
    if path.exists() and path.stat().st_size:
        try:
            load_results(path)
        except ValueError as error:
            raise FileExistsError(f"saving replaces only a results file: {error}") from None


def save_results(path: StrPath, results: Record | Iterable[Record]) -> None:
    """Write results for `load_results` and `metarl report`. All of it is written, or none."""
    text, path = dumps(as_list(results)), expanded(path)
    check_replaceable(path)
    atomic_write(path, text.encode())


def load_results(path: StrPath) -> list[Record]:
    """Read a results file, such as the output of `metarl bench --json`."""
    data = read_json(expanded(path))
    if not isinstance(data, list):
        raise ValueError(f"{path} is not a results file, which is a JSON list of results")
    records = []
    for number, entry in enumerate(data, 1):
        with blaming(f"{path}, result {number}"):
            records.append(_from_object(entry))
    return records
