"""Tasks as users give them, checked and copied into records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import fits, known_keys
from metarl_envs.tasks.records import Floats, Task, Tasks

TaskLike = Task | Mapping[str, Any]
TasksLike = Tasks | TaskLike | Sequence[TaskLike]

_AXES = {
    "transitions": ("states", "actions", "next states"),
    "rewards_mean": ("states", "actions"),
    "goal": ("x and y",),
}
_ROW_SUM_TOLERANCE = 1e-5  # well above float32 rounding


def as_tasks(given: TasksLike) -> Tasks:
    """Read one task, a sequence of tasks, or a dict of stacked arrays."""
    if isinstance(given, Task):
        return Tasks({name: array[None] for name, array in given.arrays.items()})
    if isinstance(given, Tasks):
        tasks = given
    elif isinstance(given, Mapping):
        tasks = _from_mapping(given)
    elif isinstance(given, Sequence) and not isinstance(given, str | bytes):
        tasks = _from_sequence(given)
    else:
        raise TypeError(
            "a task is an item of sample_tasks() or a dict of arrays such as "
            f"{{'transitions': P, 'rewards_mean': R}}, got {type(given).__name__}"
        )
    if not len(tasks):
        raise ValueError("at least one task is needed, got none")
    return tasks


def refuse_where(bad: NDArray[np.bool_], name: str, values: Floats, complaint: str) -> None:
    """Raise for the first true entry of `bad` (tasks, ...), naming the array and the index."""
    if bad.any():
        task, *index = (int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        place = f"{name}{index}" + (f" of task {task}" if len(bad) > 1 else "")
        raise ValueError(f"{place} {complaint.format(values[task, *index])}")


def _from_sequence(given: Sequence[TaskLike]) -> Tasks:
    parts = []
    for position, item in enumerate(given):
        try:
            parts.append(as_tasks(item).arrays)
        except (TypeError, ValueError) as error:
            raise type(error)(f"task {position}: {error}") from None
    if not parts:
        raise ValueError("at least one task is needed, got none")
    shapes = [{name: array.shape[1:] for name, array in part.items()} for part in parts]
    for position, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ValueError(f"task {position} has shapes {shape} but task 0 has {shapes[0]}")
    fits("these tasks", sum(array.size for part in parts for array in part.values()))
    return Tasks({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _from_mapping(given: Mapping[str, Any]) -> Tasks:
    known_keys("task array", given, _AXES)
    if set(given) not in ({"transitions", "rewards_mean"}, {"goal"}):
        raise ValueError(
            f"a task holds 'transitions' and 'rewards_mean', or 'goal' alone, got {list(given)}"
        )
    arrays = {name: _stacked(name, given[name]) for name in _AXES if name in given}
    if "transitions" in arrays:
        _check_tabular(**arrays)
    elif arrays["goal"].shape[1] != 2:
        raise ValueError(f"goal must be (x, y), got {arrays['goal'].shape[1]} coordinates")
    return Tasks(arrays)


def _stacked(name: str, value: Any) -> Floats:
    """A private float64 copy with a leading task axis."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be rectangular, but its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold only real numbers, got values of type {array.dtype}")
    axes = _AXES[name]
    if array.ndim - len(axes) not in (0, 1) or not array.size:
        raise ValueError(f"{name} must have axes ({', '.join(axes)}), got shape {array.shape}")
    fits(name, array.size)
    stacked = np.array(array, dtype=np.float64, order="C", ndmin=len(axes) + 1)
    refuse_where(~np.isfinite(stacked), name, stacked, "is {}; it must be finite")
    return stacked


def _check_tabular(transitions: Floats, rewards_mean: Floats) -> None:
    """Check that each row is a distribution, and normalise away its rounding in place."""
    if len(transitions) != len(rewards_mean):
        raise ValueError(
            f"transitions holds {len(transitions)} tasks but rewards_mean {len(rewards_mean)}"
        )
    _, states, actions = rewards_mean.shape
    if transitions.shape[1:] != (states, actions, states):
        raise ValueError(
            f"transitions has shape {transitions.shape[1:]} and rewards_mean {(states, actions)}; "
            "the axes must be (states, actions, next states) and (states, actions)"
        )
    refuse_where(transitions < 0, "transitions", transitions, "is {}; it must not be negative")
    sums = transitions.sum(axis=-1)
    error = np.abs(sums - 1)
    complaint = "sums to {:.6g}; the last axis is the next state and must sum to 1"
    refuse_where(error > _ROW_SUM_TOLERANCE, "transitions", sums, complaint)
    rounded = error > 1e-12  # rows that are right in float64 keep every bit
    transitions[rounded] /= sums[rounded][:, None]
