"""Results files: a JSON list with one self-describing object for each result."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
from filelock import FileLock

from metarl_agents.legacy import results as legacy
from metarl_agents.results.records import Record, as_list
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

_FIELDS = {
    "protocol" if name == "kind" else name: kind
    for name, kind in get_type_hints(Record).items()
    if name != "masked_settings"
}
"""The keys of a stored `Record`, with their types."""


def _checked(kind: Any, key: str, value: Any) -> Any:
    """A JSON value as a `kind`. JSON has no NaN, so null stands for an undefined number."""
    origin, parts = get_origin(kind), get_args(kind)

    def require(holds: object, form: str) -> None:
        if not holds:
            raise ValueError(f"{key} must be {form}, got {value!r:.60}")

    if NoneType in parts:
        return None if value is None else _checked(parts[0], key, value)
    if origin is Literal:
        return one_of(key, value, parts)
    if origin is dict:
        require(isinstance(value, dict), "an object")
        return {_checked(str, key, k): _checked(parts[1], key, v) for k, v in value.items()}
    if kind == Floats:
        return np.array(_checked(tuple[float, ...], key, value))
    if origin is tuple:
        require(isinstance(value, list), "a list")
        require(... in parts or len(value) == 2, "[low, high]")
        return tuple(_checked(parts[0], key, entry) for entry in value)
    if kind is float:
        require(
            value is None or (type(value) in (int, float) and abs(value) < 1e300), "a finite number"
        )
        return math.nan if value is None else value + 0.0  # -0.0 is 0.0, as in other JSON tools
    if kind is Fraction:
        require(
            re.fullmatch(r"-?\d+/[1-9]\d*", _checked(str, key, value)), "a fraction such as 2/3"
        )
        return Fraction(value)
    if kind is str:
        require(isinstance(value, str), "text")
        value.encode()  # JSON can spell a lone surrogate, which no output could hold
    return whole(key, value, 0) if kind is int else flag(key, value) if kind is bool else value


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):  # long, so kept to seven significant digits
        return [_as_json(float(f"{entry:.7g}")) for entry in value.tolist()]
    if isinstance(value, tuple):
        return [_as_json(entry) for entry in value]
    if isinstance(value, dict):
        return {key: _as_json(entry) for key, entry in value.items()}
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
        return {key: _whole_as_int(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_whole_as_int(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _with_checksum(values: dict[str, Any]) -> dict[str, Any]:
    """The fields as JSON. The checksum covers all but `agent`, which may be edited."""
    body = {key: value if key == "settings" else _as_json(value) for key, value in values.items()}
    covered = {key: _whole_as_int(v) if key == "settings" else v for key, v in body.items()}
    text = json.dumps({**covered, "agent": None}, sort_keys=True, allow_nan=False)
    checksum = hashlib.sha256(text.encode()).hexdigest()[:16]
    return {**body, "num_tasks": len(values["totals"]), "checksum": checksum}


def to_object(record: Record) -> dict[str, Any]:
    values = {key: getattr(record, key) for key in _FIELDS} | {"settings": record.public_settings}
    return {"format": FORMAT, "format_version": FORMAT_VERSION, **_with_checksum(values)}


def from_object(data: Any) -> Record:
    check_format(data, FORMAT, FORMAT_VERSION)
    absent = legacy.absent_keys(version := data["format_version"])
    kinds = {key: kind for key, kind in _FIELDS.items() if key not in absent}
    keys = ["format", "format_version", *kinds, "num_tasks", "checksum"]
    known_keys("key", data, keys)
    if missing := [key for key in keys if key not in data]:
        raise ValueError(f"it lacks the key {missing[0]!r}")
    if data["optimal"] is not None:  # a score of null is then undefined, rather than unknown
        kinds |= {"score": float}
    values = {key: _checked(kind, key, data[key]) for key, kind in kinds.items()}
    expected = _with_checksum(values)
    if any(data[key] != expected[key] for key in ("checksum", "num_tasks")):
        raise ValueError('it does not match its checksum; only "agent" may be edited')
    values["kind"] = values.pop("protocol")
    return Record(**legacy.upgrade(values, version))


def _as_text(objects: Iterable[Any]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, objects)) + "\n]\n"


def dumps(results: Iterable[Record]) -> str:
    """A results file's text, in ASCII, with one result a line."""
    return _as_text(map(to_object, results))


def _read(path: StrPath) -> dict[Record, Any]:
    """Each result, with its object as the file has it."""
    data = read_json(expanded(path))
    if not isinstance(data, list):
        raise ValueError(f"{path} is not a results file, which is a JSON list of results")
    records = {}
    for number, entry in enumerate(data, 1):
        with blaming(f"{path}, result {number}"):
            records[from_object(entry)] = entry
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
    new = {from_object(entry): entry for entry in json.loads(dumps(as_list(results)))}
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
