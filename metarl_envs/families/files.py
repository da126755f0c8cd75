"""Task files: `.npz` as written here or by `numpy.savez`, and JSON as people write it."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from metarl_envs.families.reading import read_without_env
from metarl_envs.files import (
    StrPath,
    atomic_write,
    blaming,
    check_format,
    check_size,
    expanded,
    library_versions,
    read_json,
)
from metarl_envs.limits import MAX_FILE_BYTES
from metarl_envs.tasks.records import Tasks
from metarl_envs.tasks.validation import TasksLike, as_tasks

FORMAT = "metarl-tasks"
FORMAT_VERSION = 1


def save_tasks(path: StrPath, tasks: TasksLike, env_id: str | None = None) -> None:
    """Write tasks to an `.npz` file, noting the id of the env that they are for."""
    if Path(path).suffix.lower() != ".npz":
        raise ValueError(f"a task file's name must end in .npz, got {str(path)!r}")
    stacked = read_without_env(tasks)
    metadata = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "env_id": env_id,
        "versions": library_versions(),
        "checksum": stacked.checksum(),
    }
    members: dict[str, Any] = {**stacked.arrays, "metadata": json.dumps(metadata)}
    buffer = io.BytesIO()
    np.savez(buffer, **members)
    atomic_write(expanded(path), buffer.getvalue())


def load_tasks(path: StrPath, env: Any = None) -> Tasks:
    """Read tasks from `.npz` or `.json`. Nothing in the file is unpickled or executed.

    A file that `save_tasks` did not write needs its `env`, unless it is tabular or navigation.
    """
    path = expanded(path)
    by_hand = path.suffix.lower() == ".json"
    contents, metadata = (read_json(path), None) if by_hand else _read_npz(path)
    with blaming(path):
        if metadata is not None:
            contents = as_tasks(contents)
            if metadata.get("checksum") != contents.checksum():
                raise ValueError("it was edited: its tasks do not match its checksum")
        tasks: Tasks = (read_without_env if env is None else env.unwrapped.read_tasks)(contents)
    return tasks


def _read_npz(path: Path) -> tuple[dict[str, Any], dict[str, Any] | None]:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
            check_size("it", size, MAX_FILE_BYTES)
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
            if "metadata" not in arrays:
                return arrays, None
            metadata = json.loads(str(arrays.pop("metadata")))
            check_format(metadata, FORMAT, FORMAT_VERSION)
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a readable task file: {error}") from error
    return arrays, metadata


# What zipfile and NumPy raise, depending on which bytes are wrong.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
