"""Task files: `.npz` as written here or by `numpy.savez`, and JSON as people write it."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from metarl_envs.families.reading import read_without_env
from metarl_envs.files import (
    StrPath,
    atomic_write,
    blaming,
    expanded,
    library_versions,
    read_json,
    read_npz,
)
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
    contents: Any
    if path.suffix.lower() == ".json":
        contents, metadata = read_json(path), None
    else:
        contents, metadata = read_npz(path, "task file", FORMAT, FORMAT_VERSION)
    with blaming(path):
        if metadata is not None:
            contents = as_tasks(contents)
            if metadata.get("checksum") != contents.checksum():
                raise ValueError("it was edited: its tasks do not match its checksum")
        tasks: Tasks = (read_without_env if env is None else env.unwrapped.read_tasks)(contents)
    return tasks
