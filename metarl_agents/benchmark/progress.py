"""Finished batches, kept in a file so that an evaluation which was cut short can go on."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from metarl_agents.benchmark.plans import Arrays

_HEADER = struct.Struct("<QQI")  # the batch's first task; the length and the CRC-32 of its arrays


class ProgressFile:
    """Entries are only ever appended. The first that is cut off or damaged ends the file."""

    def __init__(self, beside: Path, key: str) -> None:
        self.path = beside.with_name(f".{beside.name}.{key[:16]}.progress")

    def read(self) -> dict[int, Arrays]:
        """Each finished batch by its first task."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return {}
        found, at = {}, 0
        while at + _HEADER.size <= len(data):
            first, size, crc = _HEADER.unpack_from(data, at)
            entry = data[at + _HEADER.size : at + _HEADER.size + size]
            if not entry or _crc(first, entry) != crc:
                break
            found[first], at = load(entry), at + _HEADER.size + size
        if at < len(data):
            os.truncate(self.path, at)
        return found

    def add(self, first: int, arrays: Arrays) -> None:
        entry = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with self.path.open("ab", buffering=0) as file:  # one write, as two commands may share it
            file.write(_HEADER.pack(first, len(entry), _crc(first, entry)) + entry)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def _crc(first: int, entry: bytes) -> int:
    return zlib.crc32(entry, first & 0xFFFFFFFF)
