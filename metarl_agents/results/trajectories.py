"""Learning histories: every step of an evaluation, and their `.npz` file."""

import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import known_keys
from metarl_envs.files import (
    StrPath,
    atomic_write,
    blaming,
    expanded,
    read_npz,
)

FORMAT = "metarl-trajectories"
FORMAT_VERSION = 1

_TASK = "task_"


@dataclass(frozen=True, eq=False, kw_only=True)
class Trajectories:
    """Arrays of shape (tasks, steps, ...): a task's episodes end to end, then zeros.

    In a game a row is one game, and observations, actions and masks have a third axis of agents.
    """

    observations: NDArray[Any]
    """What each action was chosen on. Those of a space that is not an array are flattened."""
    actions: NDArray[Any]
    rewards: NDArray[np.float32]
    dones: NDArray[np.bool_]
    """Whether the step ended its episode."""
    episodes: NDArray[np.int32]
    """The episode of each step, from 0; −1 past the end."""
    final_observations: NDArray[Any]
    """(tasks, episodes, ...): where the last action of each episode led."""
    optimal_actions: NDArray[Any] | None = None
    """What an agent that knew the task would have done, where the env states it."""
    masks: NDArray[np.bool_] | None = None
    """The legal actions, where the env has masks."""
    states: NDArray[np.float32] | None = None
    """(tasks, steps, size): the agent's memory at each step, with `record="states"`."""
    updates: NDArray[np.int32] | None = None
    """(episodes,) on an adaptation suite: the rounds of experience that each episode follows."""
    scored: NDArray[np.bool_] | None = None
    """(episodes,) on an adaptation suite: which episodes are scored, rather than learned from."""
    tasks: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The tasks, where they are named arrays."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """What was run, by the keys of a results file."""

    @property
    def lengths(self) -> NDArray[np.intp]:
        """The steps (tasks,) that were played."""
        return np.count_nonzero(self.episodes >= 0, axis=1)  # type: ignore[no-any-return]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays by their names in a file."""
        steps = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return {**steps, **{_TASK + name: array for name, array in self.tasks.items()}}

    def __repr__(self) -> str:
        return f"<Trajectories of {len(self.rewards):,} tasks, {self.lengths.sum():,} steps>"

    def save(self, path: StrPath) -> None:
        """Write a file that `np.load` opens. It replaces only another file of trajectories."""
        target, arrays = expanded(path), self.arrays()
        _check_replaceable(target)
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, **self.metadata}
        buffer = io.BytesIO()
        # `np.savez_compressed` has one level, which takes several times as long as this one.
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, array in {**arrays, "metadata": np.array(json.dumps(header))}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        atomic_write(target, buffer.getvalue())


def joined(parts: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """The arrays of several runs of tasks, one after another, padded to the longest."""
    whole = {}
    for name, first in {name: array for part in parts for name, array in part.items()}.items():
        # An env may show masks in some batches only; in the others everything was allowed.
        arrays = [
            part[name] if name in part else np.ones(part["dones"].shape + first.shape[2:], bool)
            for part in parts
        ]
        shape = sum(map(len, arrays)), max(array.shape[1] for array in arrays), *first.shape[2:]
        whole[name], row = np.full(shape, -1 if name == "episodes" else 0, first.dtype), 0
        for array in arrays:
            whole[name][row : row + len(array), : array.shape[1]] = array
            row += len(array)
    return whole


def _read(path: Path, only: Sequence[str] = ()) -> tuple[dict[str, Any], dict[str, Any]]:
    arrays, header = read_npz(path, "file of trajectories", FORMAT, FORMAT_VERSION, only)
    if header is None:
        raise ValueError(f"{path} is not a file of trajectories: it has no metadata")
    return arrays, header


def check_writable(path: Path) -> None:
    """Replacing a file needs no permission to write to it, so that is asked here, even of root."""
    if path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: it is read-only")


def _check_replaceable(path: Path) -> None:
    check_writable(path)
    if path.exists() and path.stat().st_size:
        try:
            _read(path, ["metadata"])
        except ValueError as error:
            raise FileExistsError(f"saving replaces only a file of trajectories: {error}") from None


def load_trajectories(path: StrPath) -> Trajectories:
    """Read what `Trajectories.save` or `metarl bench --record` wrote."""
    arrays, header = _read(expanded(path))
    tasks = {key.removeprefix(_TASK): arrays.pop(key) for key in [*arrays] if key.startswith(_TASK)}
    metadata = {key: value for key, value in header.items() if not key.startswith("format")}
    with blaming(path):
        known_keys("array", arrays, [entry.name for entry in fields(Trajectories)])
        return Trajectories(**arrays, tasks=tasks, metadata=metadata)
