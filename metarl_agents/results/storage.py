"""Results files: a JSON list with one self-describing object for each result."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from filelock import FileLock

from metarl_agents.legacy import results as legacy
from metarl_agents.results.records import Kind, Record, Split, as_list
from metarl_agents.results.statistics import Floats
from metarl_agents.results.trajectories import check_writable
from metarl_envs.checks import flag, known_keys, one_of, whole
from metarl_envs.files import (
    StrPath,
    atomic_write,
    blaming,
    check_format,
    check_size,
    expanded,
    read_json,
)
from metarl_envs.limits import MAX_JSON_BYTES

FORMAT = "metarl-result"
FORMAT_VERSION = 3

Reader = Callable[[str, Any], Any]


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


def _object_of(read: Reader) -> Reader:
    def read_object(key: str, value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise TypeError(f"{key} must be an object, got {value!r:.60}")
        return {_text(key, name): read(key, entry) for name, entry in value.items()}

    return read_object


def _sentences(key: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise TypeError(f"{key} must be a list of sentences, got {value!r:.60}")
    return tuple(_text(f"each of {key}", each) for each in value)


def _or_none(read: Reader) -> Reader:
    return lambda key, value: None if value is None else read(key, value)


_count = partial(whole, low=0)

_FIELDS: dict[str, Reader] = {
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
    "random_ci95": _or_none(_interval),
    "exact": _or_none(_fraction),
    "protocol": lambda key, value: one_of(key, value, get_args(Kind)),
    "description": _text,
    "env_id": _text,
    "split": lambda key, value: one_of(key, value, get_args(Split)),
    "held_out": _or_none(flag),
    "seed": _count,
    "training_seed": _or_none(_count),
    "tasks_checksum": _text,
    "versions": _object_of(_text),
    "curve": _numbers,
    "curve_half_widths": _numbers,
    "totals": _numbers,
    "measure": _text,
    "lower_is_better": flag,
    "measures": _object_of(_number),
    "settings": _object_of(lambda key, value: value),
    "weights": _text,
    "code": _text,
    "trained_on": _text,
    "env_steps": _or_none(_count),
    "shift": _text,
    "suite_size": _or_none(_count),
    "outcomes": _or_none(_count),
    "notes": _sentences,
}
"""The stored fields of a `Record` in the file's order, and how each is read."""

_NEED_OPTIMUM = ("optimal", "score", "score_ci95", "regret", "regret_ci95")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # long, so kept to seven significant digits
        return [_plain(float(f"{each:.7g}")) for each in value.tolist()]
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, str):  # a folder's name may hold bytes that are not text
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, Fraction):
        return f"{value.numerator}/{value.denominator}"
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    return value


def _whole_as_int(value: Any) -> Any:
    """Other JSON tools write 1.0 as 1, which must not change a checksum."""
    if isinstance(value, dict):
        return {key: _whole_as_int(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole_as_int(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _with_checksum(values: dict[str, Any]) -> dict[str, Any]:
    """The fields as JSON. The checksum covers all but `agent`, which may be edited."""
    body = {key: value if key == "settings" else _plain(value) for key, value in values.items()}
    covered = {key: _whole_as_int(v) if key == "settings" else v for key, v in body.items()}
    text = json.dumps({**covered, "agent": None}, sort_keys=True, allow_nan=False)
    checksum = hashlib.sha256(text.encode()).hexdigest()[:16]
    return {**body, "num_tasks": len(values["totals"]), "checksum": checksum}


def _to_object(record: Record) -> dict[str, Any]:
    values = {key: getattr(record, key) for key in _FIELDS} | {"settings": record.public_settings}
    return {"format": FORMAT, "format_version": FORMAT_VERSION, **_with_checksum(values)}


def _from_object(data: Any) -> Record:
    check_format(data, FORMAT, FORMAT_VERSION)
    absent = legacy.absent_keys(version := data["format_version"])
    readers = {key: read for key, read in _FIELDS.items() if key not in absent}
    keys = ["format", "format_version", *readers, "num_tasks", "checksum"]
    known_keys("key", data, keys)
    if missing := [key for key in keys if key not in data]:
        raise ValueError(f"it lacks the key {missing[0]!r}")
    unknown = [key for key in _NEED_OPTIMUM if data[key] is None and data["optimal"] is None]
    values: dict[str, Any] = {
        key: None if key in unknown else read(key, data[key]) for key, read in readers.items()
    }
    expected = _with_checksum(values)
    if any(data[key] != expected[key] for key in ("checksum", "num_tasks")):
        raise ValueError('it does not match its checksum; only "agent" may be edited')
    values["kind"] = values.pop("protocol")
    return Record(**legacy.upgrade(values, version))


def _as_text(objects: Iterable[Any]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, objects)) + "\n]\n"


def dumps(results: Iterable[Record]) -> str:
    """A results file's text, in ASCII, with one result a line."""
    return _as_text(map(_to_object, results))


def _read(path: StrPath) -> dict[Record, Any]:
    """Each result, with its object as the file has it."""
    data = read_json(expanded(path))
    if not isinstance(data, list):
        raise ValueError(f"{path} is not a results file, which is a JSON list of results")
    records = {}
    for number, entry in enumerate(data, 1):
        with blaming(f"{path}, result {number}"):
            records[_from_object(entry)] = entry
    return records


def stored_results(path: Path) -> dict[Record, Any]:
    """What a file that is to be added to holds. Any other file than one of results is refused."""
    check_writable(path)
    if not (path.exists() and path.stat().st_size):
        return {}
    try:
        return _read(path)
    except ValueError as error:
        raise FileExistsError(f"saving adds only to a results file: {error}") from None


def save_results(path: StrPath, results: Record | Iterable[Record]) -> None:
    """Add results to a file for `load_results` and `metarl report`: all of them, or none.

    A result replaces only a copy of itself, with the same numbers. Writers take turns, and a
    symbolic link is followed.
    """
    # As they read back, so that a name which the file must escape still equals itself.
    new = {_from_object(entry): entry for entry in json.loads(dumps(as_list(results)))}
    target = expanded(path).resolve()
    with FileLock(target.with_name(f".{target.name}.lock")):
        stored = stored_results(target).items()
        kept = [entry for old, entry in stored if not any(r.repeats(old) for r in new)]
        data = _as_text([*kept, *new.values()]).encode()
        check_size(f"with these results, {path}", len(data), MAX_JSON_BYTES)
        atomic_write(target, data)


def load_results(path: StrPath) -> list[Record]:
    """Read a results file, such as the output of `metarl bench --json`."""
    return list(_read(path))
