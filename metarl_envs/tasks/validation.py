"""Tasks as users give them, checked and copied into records."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import fits, known_keys
from metarl_envs.tasks.records import Floats, Task, Tasks, is_shared

TaskLike = Task | Mapping[str, Any]
TasksLike = Tasks | TaskLike | Sequence[TaskLike]
Reader = Callable[[Any], Mapping[str, Floats]]
"""Stacked arrays, from one task or a stack of them in a form that its family knows."""
Defaults = Callable[[Tasks], Mapping[str, Floats] | None]
"""The arrays that these tasks may leave out, and what that stands for."""


def refuse_where(bad: NDArray[np.bool_], name: str, values: Floats, complaint: str) -> None:
    """Raise for the first true entry of `bad` (tasks, ...), naming the array and the index."""
    if bad.any():
        task, *index = (int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        place = f"{name}{index or ''}" + (f" of task {task}" if len(bad) > 1 else "")
        raise ValueError(f"{place} {complaint.format(values[task, *index])}")


def numbers(name: str, value: Any) -> NDArray[Any]:
    """`value` as an array of real numbers, which may share its memory."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be rectangular, but its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold only real numbers, got values of type {array.dtype}")
    fits(name, array.size)
    return array


def stacked(name: str, value: Any, axes: Sequence[object]) -> Floats:
    """A private, finite float64 copy with a task axis before `axes`. What tasks share stays so."""
    array = numbers(name, value)
    if array.ndim - len(axes) not in (0, 1) or not array.size:
        wanted = f"have axes ({', '.join(map(str, axes))})" if axes else "be a number"
        raise ValueError(f"{name} must {wanted}, got shape {array.shape}")
    if array.ndim > len(axes) and is_shared(array):
        return np.broadcast_to(stacked(name, array[0], axes), array.shape)
    copy = np.array(array, dtype=np.float64, order="C", ndmin=len(axes) + 1)
    refuse_where(~np.isfinite(copy), name, copy, "is {}; it must be finite")
    return copy


def mapping(given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(
            f"a task is an item of sample_tasks() or a dict of arrays, got {type(given).__name__}"
        )
    return given


def read_shapes(shapes: Mapping[str, tuple[int, ...]], given: Any) -> dict[str, Floats]:
    """The reader of a family whose tasks are just the arrays that it names."""
    known_keys("task array", mapping(given), shapes)
    if len(given) < len(shapes):
        raise ValueError(f"a task holds {list(shapes)}, got {list(given)}")
    return {name: stacked(name, given[name], shape) for name, shape in shapes.items()}


def read_stacked(given: Any) -> dict[str, Floats]:
    """The reader of arrays that are known to have their task axis."""
    arrays = {name: numbers(name, value) for name, value in mapping(given).items()}
    return {name: stacked(name, array, array.shape[1:]) for name, array in arrays.items()}


def as_tasks(
    given: TasksLike, read: Reader = read_stacked, defaults: Defaults = lambda tasks: None
) -> Tasks:
    """Read one task, a sequence of tasks, or a dict of stacked arrays."""
    if isinstance(given, Task):
        return Tasks({name: array[None] for name, array in given.arrays.items()})
    if isinstance(given, Tasks):
        tasks = given
    elif isinstance(given, Sequence) and not isinstance(given, str | bytes):
        tasks = _joined(given, read, defaults)
    else:
        tasks = Tasks(read(given))
        counts = {name: len(array) for name, array in tasks.arrays.items()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"the arrays must each hold as many tasks, got {counts}")
    if not tasks.arrays or not len(tasks):
        raise ValueError("at least one task is needed, got none")
    return tasks


def alike(parts: Sequence[Tasks], defaults: Defaults) -> list[Tasks]:
    """The same tasks, with every optional array that any of them has."""
    names = {name for part in parts for name in part.arrays}

    def widened(part: Tasks) -> Tasks:
        arrays = {**(defaults(part) or {}), **part.arrays}
        return Tasks({name: array for name, array in arrays.items() if name in names})

    return [part if len(part.arrays) == len(names) else widened(part) for part in parts]


def shapes_of(arrays: Mapping[str, Floats]) -> dict[str, tuple[int, ...]]:
    """The shapes of one task."""
    return {name: array.shape[1:] for name, array in arrays.items()}


def _joined(given: Sequence[TaskLike], read: Reader, defaults: Defaults) -> Tasks:
    parts = []
    for position, item in enumerate(given):
        try:
            parts.append(as_tasks(item, read, defaults))
        except (TypeError, ValueError) as error:
            raise type(error)(f"task {position}: {error}") from None
    if not parts:
        raise ValueError("at least one task is needed, got none")
    arrays = [part.arrays for part in alike(parts, defaults)]
    first = shapes_of(arrays[0])
    for position, shapes in enumerate(map(shapes_of, arrays)):
        if shapes != first:
            raise ValueError(f"task {position} has shapes {shapes} but task 0 has {first}")
    fits("these tasks", sum(array.size for part in arrays for array in part.values()))
    return Tasks({name: np.concatenate([part[name] for part in arrays]) for name in first})
