"""A run's metrics: one JSON object a line, one line an iteration."""

import json
import math
import os
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

_IN_MEMORY_BYTES = 2**18
_LONGEST_LINE = 2**20


def json_numbers(values: Mapping[str, float]) -> dict[str, float | None]:
    """JSON has no NaN or infinity; they become null."""
    return {
        key: (value if isinstance(value, int) else float(value)) if math.isfinite(value) else None
        for key, value in values.items()
    }


class Metrics:
    """An append-only log. It spills to a temporary file, so a long run's memory stays flat.

    Iterating gives the rows. `len` and `crc32` let a checkpoint say which rows belong to it.
    """

    def __init__(self, lines: Iterable[bytes] = ()) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._rows = 0
        self.size = 0
        self.crc32 = 0
        for line in lines:
            self._add(line)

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

    def _add(self, line: bytes) -> None:
        self._file.seek(self.size, os.SEEK_SET)
        self._file.write(line)
        self._rows += 1
        self.size += len(line)
        self.crc32 = zlib.crc32(line, self.crc32)

    def append(self, row: Mapping[str, float]) -> None:
        self._add(json.dumps(json_numbers(row)).encode() + b"\n")

    def lines(self, start: int = 0) -> Iterator[bytes]:
        """The lines from the byte `start` on."""
        while start < self.size:
            self._file.seek(start)
            line = self._file.readline()
            start += len(line)
            yield line

    def starts_with(self, other: "Metrics") -> bool:
        return len(other) <= len(self) and all(map(bytes.__eq__, self.lines(), other.lines()))

    def thinned(self, most: int) -> "Metrics":
        """At most `most` evenly spaced rows, the last included."""
        stride = max(1, math.ceil(len(self) / most))
        return Metrics(islice(self.lines(), (len(self) - 1) % stride, None, stride))

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(json.loads, self.lines())

    def __reduce__(self) -> tuple[Any, ...]:
        return Metrics, (list(self.lines()),)
