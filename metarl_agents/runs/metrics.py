"""A run's metrics: one JSON object a line, one line an iteration."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any

COUNTERS = ("iteration", "env_steps")
"""What the loop adds to each row."""

_LONGEST_LINE = 2**20


def json_numbers(what: str, values: Any) -> dict[str, float | None]:
    """Python's own numbers. JSON has no NaN or infinity; they become null."""
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must return a dict of numbers, got {values!r:.60}")
    numbers: dict[str, float | None] = {}
    for key, value in values.items():
        number = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(key, str) or not isinstance(number, Real | None):
            raise TypeError(f"{what} must return numbers by name, got {key!r}: {value!r:.60}")
        if number is None or not math.isfinite(number):
            numbers[key] = None
        else:
            numbers[key] = number if isinstance(number, int) else float(number)
    return numbers


class Metrics:
    """An append-only log, kept as the lines of its file. Iterating or indexing gives the rows.

    `len` and `crc32` let a checkpoint say which rows belong to it.
    """

    def __init__(self, lines: Iterable[bytes] = ()) -> None:
        self.lines = list(lines)
        self.crc32 = zlib.crc32(b"".join(self.lines))

    @classmethod
    def read(cls, path: Path, rows: int, crc32: int) -> "Metrics":
        """The first `rows` of a file. Any further lines were written after the last checkpoint."""
        with path.open("rb") as file:
            lines = islice(iter(lambda: file.readline(_LONGEST_LINE), b""), rows)
            # git may check a run out with Windows line ends
            metrics = cls(line.replace(b"\r\n", b"\n") for line in lines)
        if len(metrics) < rows:
            raise ValueError(f"{path} is cut short: it has {len(metrics)} of {rows} lines")
        if metrics.crc32 != crc32:
            raise ValueError(f"{path} was edited or cut short: it does not match the checkpoint")
        return metrics

    def append(self, row: Mapping[str, float | None]) -> None:
        self.lines.append(json.dumps(row).encode() + b"\n")
        self.crc32 = zlib.crc32(self.lines[-1], self.crc32)

    def starts_with(self, other: "Metrics") -> bool:
        return self.lines[: len(other)] == other.lines

    def thinned(self, most: int) -> "Metrics":
        """At most `most` evenly spaced rows, the last included."""
        stride = max(1, math.ceil(len(self) / most))
        return Metrics(self.lines[(len(self) - 1) % stride :: stride])

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, self.lines)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = self.lines[index]
        return json.loads(chosen) if isinstance(chosen, bytes) else [*map(json.loads, chosen)]
