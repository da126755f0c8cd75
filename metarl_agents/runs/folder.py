"""The run folder: reading it, and writing it so that a crash at any moment loses nothing saved.

The checkpoint is replaced last and in one step. It says how many lines of the metrics belong to
it, so whatever else a killed process had written is simply written again.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from metarl_agents.identity import differences, first_few
from metarl_agents.legacy.runs import upgrade_header
from metarl_agents.runs import checkpoint
from metarl_agents.runs.metrics import Metrics
from metarl_agents.runs.record import (
    FORMAT,
    FORMAT_VERSION,
    MAY_CHANGE,
    RunRecord,
    json_bytes,
    read_record,
)
from metarl_agents.runs.snapshot import Snapshot, check_continues
from metarl_envs.files import StrPath, atomic_write, blaming, expanded, patiently

CONFIG = "config.json"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
PICTURE = "curve.png"
_LOCK = ".metarl.lock"
_BEGINNING = ".metarl.beginning"
"""There until the first checkpoint is: metrics without either are those of a lost checkpoint."""


CHECKPOINT_SECONDS = 5.0


def _declared(record: RunRecord) -> dict[str, object]:
    fixed = {key: value for key, value in record.settings.items() if key not in MAY_CHANGE}
    return {"algorithm": record.algorithm, **record.env.names(), **record.modules, **fixed}


def read_run(path: StrPath) -> Snapshot:
    """Read and check a run folder. It changes nothing, so the run may be training meanwhile."""
    folder = Path(path)
    for name in (CONFIG, CHECKPOINT, METRICS):
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{folder} is not a complete run folder: it has no {name}")
    visible = read_record(folder / CONFIG)
    with blaming(folder / CONFIG):
        visible.identity()  # which names a setting that is unknown or out of bounds
    header, arrays = checkpoint.read(folder / CHECKPOINT)
    with blaming(folder / CHECKPOINT):
        record = RunRecord.from_json(header.get("record"))
    version = record.format_version
    # A run that was killed as it took on other settings has a config.json that is ahead.
    ahead = visible.resumed != record.resumed or visible.format_version > version
    if not ahead and (changes := differences(_declared(visible), _declared(record))):
        raise ValueError(
            f"{folder / CONFIG}: edited since the run was trained ({first_few(changes)}); undo the "
            "edit, and give an edited copy to `metarl train --config` with a new --out"
        )
    if version < FORMAT_VERSION:
        upgrade_header(header, arrays, version)
        record = RunRecord.from_json(header["record"])
    picture = folder / PICTURE
    ended = header["summary"] is not None
    return Snapshot(
        record=record,
        iteration=header["iteration"],
        env_steps=header["env_steps"],
        spaces=header["spaces"],
        arrays=arrays,
        values=header["values"],
        metrics=Metrics.read(folder / METRICS, **header["metrics"]),
        curves=tuple(header["curves"]),
        summary=header["summary"],
        picture=picture.read_bytes() if ended and picture.is_file() else None,
    )


def _has_lost_checkpoint(folder: Path) -> bool:
    metrics = folder / METRICS
    trained = metrics.is_file() and metrics.stat().st_size > 0
    return trained and not (folder / _BEGINNING).exists() and not (folder / CHECKPOINT).exists()


def runs_under(folder: Path) -> list[Path]:
    """The run folders at any depth, such as those of a sweep, with any that lost a file."""
    whole = {file.parent for file in folder.rglob(CHECKPOINT)}
    others = {file.parent for file in folder.rglob(CONFIG) if file.is_file()} - whole
    begun = (run for run in others if not (run / _BEGINNING).exists())
    return sorted(whole.union(r for r in begun if FORMAT.encode() in (r / CONFIG).read_bytes()))


def _leftovers(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """What `atomic_write` leaves behind when its process is killed."""
    return [path for name in names for path in folder.glob(f".{name}.*.partial")]


def check_unused(folder: Path, marker: str, kind: str) -> None:
    """Refuse a path that holds anything, for a folder whose first file is to be `marker`."""
    if not folder.exists():
        files = [parent for parent in folder.parents if parent.is_file()]
        if files:
            raise NotADirectoryError(f"cannot make {folder}: {files[0]} is a file")
        return
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; a {kind} needs a new or empty folder")
    others = set(folder.iterdir()) - {
        folder / _LOCK,
        folder / _BEGINNING,
        *_leftovers(folder, (marker,)),
    }
    if others:
        raise FileExistsError(
            f"{folder} is not a {kind} and is not empty (it holds {min(others).name}); "
            "choose a new or empty folder"
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, or that which it links to, and keep other processes out of it."""
    folder.resolve().mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        # Where the file system has no flock, the file itself is the lock, and outlives a crash.
        message = (
            f"{folder} is in use by another process; wait for it, or choose another folder. "
            f"If none is running, delete {folder / _LOCK}"
        )
        raise BlockingIOError(errno.EWOULDBLOCK, message) from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """A folder that this process alone may write, for one run. Get one from `claim`."""

    def __init__(self, path: Path) -> None:
        if _has_lost_checkpoint(path):
            raise FileNotFoundError(
                f"{path} has lost its {CHECKPOINT}, so its run cannot go on; restore that file, "
                f"choose another folder, or delete {METRICS} to start over"
            )
        self.path = path
        self.stored = read_run(path) if (path / CHECKPOINT).exists() else None
        """What the folder held when it was claimed."""
        self._saved: tuple[int, int] | None = None  # the metrics on disk: rows, bytes

    def write(self, snapshot: Snapshot) -> None:
        """Bring the folder up to `snapshot`, which must continue what the folder holds."""
        if self._saved is None and self.stored is not None:
            check_continues(snapshot, self.stored, self.path)
        try:
            self._write(snapshot)
        except OSError as error:
            message = f"cannot save to {self.path}: {error.strerror}"
            if (self.path / CHECKPOINT).exists():
                message += "; its last checkpoint is intact"
            raise OSError(error.errno, message) from error

    def _write(self, snapshot: Snapshot) -> None:
        record, metrics = snapshot.record.to_json(), snapshot.metrics
        for path in _leftovers(self.path, (CONFIG, CHECKPOINT, SUMMARY, PICTURE)):
            path.unlink()
        if not (self.path / CHECKPOINT).exists():
            (self.path / _BEGINNING).touch()
        self._put(CONFIG, json_bytes(record))
        saved = self._append(metrics)
        ended = snapshot.summary is not None
        self._put(PICTURE, snapshot.picture)
        scores = {"iteration": snapshot.iteration, "scores": snapshot.summary}
        self._put(SUMMARY, json_bytes(scores) if ended else None)
        header = {
            "record": record,
            "iteration": snapshot.iteration,
            "env_steps": snapshot.env_steps,
            "curves": snapshot.curves,
            "spaces": snapshot.spaces,
            "values": snapshot.values,
            "metrics": {"rows": len(metrics), "crc32": metrics.crc32},
            "summary": snapshot.summary,
        }
        self._put(CHECKPOINT, checkpoint.encode(header, snapshot.arrays))
        self._put(_BEGINNING, None)
        self._saved = saved

    def _put(self, name: str, data: bytes | None) -> None:
        path = self.path / name
        if data is None:
            patiently(path.unlink, missing_ok=True)
        elif not path.is_file() or path.read_bytes() != data:
            atomic_write(path, data)

    def _append(self, metrics: Metrics) -> tuple[int, int]:
        """Keep the lines of the last checkpoint, and add those since."""
        with (self.path / METRICS).open("a+b") as file:
            file.seek(0)
            if self._saved is None:
                kept = Metrics() if self.stored is None else self.stored.metrics
                start, end = len(kept), sum(len(file.readline()) for _ in range(len(kept)))
            else:
                start, end = self._saved
            if file.seek(0, os.SEEK_END) > end:
                file.truncate(end)
            file.writelines(metrics.lines[start:])
            file.flush()
            os.fsync(file.fileno())
            return len(metrics), file.seek(0, os.SEEK_END)


@contextmanager
def claim(path: StrPath) -> Iterator[RunFolder]:
    """Lock a folder that is new, empty or holds a run. Any other is refused untouched."""
    folder = expanded(path)
    if (folder / CONFIG).is_file():  # before the lock, which is itself a file
        read_record(folder / CONFIG)
    else:
        check_unused(folder, CONFIG, "run")
    with locked(folder):
        yield RunFolder(folder)
