"""Finished batches, kept in a file so that an evaluation which was cut short can go on.

Each batch comes with checksums of the user's files that the process which played it had imported
or read by then. If any of those differs later, the evaluation starts afresh.
"""

import json
import os
import re
import struct
import sys
import sysconfig
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from metarl_agents import identity
from metarl_agents.benchmark.plans import Arrays, Batch

INPUTS = "inputs"
"""The key of those checksums, as JSON, among a batch's arrays."""

_HEADER = struct.Struct("<QQI")  # the batch's first task; the length and the CRC-32 of its arrays
_DATA = "data:"
_OURS = [Path(__file__).parents[2] / package for package in ("metarl_agents", "metarl_envs")]
_NOT_THE_USERS = re.compile(
    "|".join(re.escape(f"{folder}{os.sep}") for folder in (*_OURS, sysconfig.get_path("stdlib")))
    + r"|/(proc|sys|dev)/|.*\b(site|dist)-packages\b|.*\.progress$"
)

_was_written: dict[str, bool] = {}
"""For each file that this process has opened. What it writes, such as a log, is no input."""


def watch_files() -> None:
    """Note the files that this process opens from now on, and forget the earlier ones."""
    _was_written.clear()
    _install_hook()


@cache
def _install_hook() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            with suppress(OSError, ValueError):  # an error here would fail the `open`
                path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
                path = source_from_cache(path) if path.endswith(".pyc") else path
                if not _NOT_THE_USERS.match(path):
                    writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
                    _was_written[path] = writes or _was_written.get(path, False)

    sys.addaudithook(note)


def current_inputs() -> identity.Checksums:
    """Modules by name, and data by its path from the working directory, so that both may move."""
    inputs, here = identity.loaded_sources(), Path.cwd()
    modules = {sys.modules[name].__file__ for name in inputs}
    for name, written in list(_was_written.items()):
        if not written and name not in modules and (path := Path(name)).is_file():
            path = path.relative_to(here) if path.is_relative_to(here) else path
            inputs[f"{_DATA}{path}"] = identity.contents(path)
    return inputs


@dataclass(frozen=True)
class WithInputs:
    """Plays a batch, in whichever process, and adds that process's inputs to its arrays."""

    play: Callable[[Batch], Arrays]

    def __call__(self, batch: Batch) -> Arrays:
        _install_hook()
        arrays = self.play(batch)
        return {**arrays, INPUTS: _encoded(current_inputs())}


class ProgressFile:
    """Entries are only ever appended. The first that is cut off or damaged ends the file.

    `inputs` are those of this process before it plays; None where no user's code takes part.
    """

    def __init__(self, beside: Path, key: str, inputs: identity.Checksums | None = None) -> None:
        self.path = beside.with_name(f".{beside.name}.{key[:16]}.progress")
        self._results, self._inputs = beside, inputs or {}
        self._stored: identity.Checksums = {}
        self.changes: list[str] = []
        """Why `read` found the file out of date, if it did."""

    def read(self) -> dict[int, Arrays]:
        """Each finished batch by its first task."""
        try:
            data = self.path.read_bytes()
        except FileNotFoundError:
            return {}
        batches, at = {}, 0
        while at + _HEADER.size <= len(data):
            first, size, crc = _HEADER.unpack_from(data, at)
            entry = data[at + _HEADER.size : at + _HEADER.size + size]
            if not entry or _crc(first, entry) != crc:
                break
            batches[first], at = load(entry), at + _HEADER.size + size
        stored = [_decoded(arrays) for arrays in batches.values()]
        self.changes = self._changes(stored) if batches else []
        if self.changes:
            batches, at = {}, 0
        if at < len(data):
            os.truncate(self.path, at)
        return batches

    def _changes(self, entries: list[identity.Checksums]) -> list[str]:
        stored: identity.Checksums = {}
        for name, value in (item for entry in entries for item in entry.items()):
            stored[name] = value if stored.get(name, value) == value else "changed in between"
        data = {name: stored.pop(name) for name in list(stored) if name.startswith(_DATA)}
        code = {name: value for name, value in self._inputs.items() if not name.startswith(_DATA)}
        files = {name.removeprefix(_DATA): value for name, value in data.items()}
        now = {path: identity.contents(path) for path in files}
        return identity.edits(stored, code) + identity.changed_values(files, now)

    def add(self, first: int, arrays: Arrays) -> None:
        """An entry holds only the inputs that are new, or differ from the entry before."""
        inputs = {
            name: value
            for name, value in (_decoded(arrays) | self._inputs).items()
            if self._stored.get(name, "new") != value
            and Path(name.removeprefix(_DATA)).resolve() != self._results
        }
        arrays = {**arrays, INPUTS: _encoded(inputs)}
        entry = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        with self.path.open("ab", buffering=0) as file:  # one write, as two commands may share it
            file.write(_HEADER.pack(first, len(entry), _crc(first, entry)) + entry)
        self._stored |= inputs

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def _encoded(inputs: identity.Checksums) -> Any:
    return np.frombuffer(json.dumps(inputs).encode(), np.uint8)


def _decoded(arrays: Arrays) -> identity.Checksums:
    return json.loads(arrays[INPUTS].tobytes()) if INPUTS in arrays else {}


def _crc(first: int, entry: bytes) -> int:
    return zlib.crc32(entry, first & 0xFFFFFFFF)
