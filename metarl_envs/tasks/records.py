"""One task, and a set of tasks, as read-only named arrays."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def is_shared(stacked: NDArray[Any]) -> bool:
    """Whether all the tasks' arrays are one in memory, as `np.broadcast_to` makes them."""
    return len(stacked) > 1 and not stacked.strides[0]


def _picked(stacked: Floats, index: Any) -> Floats:
    if is_shared(stacked) and np.ndim(index) == 1:
        count = len(np.arange(len(stacked))[index])
        return np.broadcast_to(stacked[0], (count, *stacked.shape[1:]))
    return stacked[index, ...]


class _Record:
    """Named float64 arrays that read as attributes. The constructor trusts what it is given."""

    def __init__(self, arrays: Mapping[str, Floats]) -> None:
        for array in arrays.values():
            array.setflags(write=False)
        vars(self).update(arrays)

    @property
    def arrays(self) -> Mapping[str, Floats]:
        return MappingProxyType(vars(self))

    def __getattr__(self, name: str) -> Floats:
        raise AttributeError(f"{self!r} has no {name!r}")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"tasks are read-only; give set_task a dict with your own {name!r}")

    def __reduce__(self) -> tuple[type[Self], tuple[dict[str, Floats]]]:
        return type(self), (dict(self.arrays),)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self))
            and self.arrays.keys() == other.arrays.keys()
            and all(np.array_equal(mine, other.arrays[name]) for name, mine in self.arrays.items())
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}: {array.shape}" for name, array in self.arrays.items())
        return f"{type(self).__name__}({shapes})"


class Task(_Record):
    """The arrays that its family's `task_shapes` names."""


if TYPE_CHECKING:

    class _NominalTuple: ...

else:
    # `set_attr("task", tasks)` on Gymnasium's Sync and Async envs deals one value to each env
    # only from a list or a tuple.
    _NominalTuple = tuple


class Tasks(_Record, Sequence[Task], _NominalTuple):
    """Tasks stacked along a first axis. Indexes, slices, iterates and joins with `+`."""

    def __new__(cls, arrays: Mapping[str, Floats]) -> Self:
        return super().__new__(cls)

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Task: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> "Tasks": ...
    def __getitem__(self, index: Any) -> "Task | Tasks":
        if isinstance(index, slice) or (type(index) is not int and np.ndim(index)):
            return Tasks({name: _picked(array, index) for name, array in vars(self).items()})
        return Task({name: array[index, ...] for name, array in vars(self).items()})

    def __iter__(self) -> Iterator[Task]:
        return map(self.__getitem__, range(len(self)))

    def __add__(self, other: "Tasks") -> "Tasks":
        if self.arrays.keys() != other.arrays.keys():
            raise ValueError(f"{self} and {other} hold different arrays; give them as a list")
        return Tasks({k: np.concatenate([v, other.arrays[k]]) for k, v in self.arrays.items()})

    def __mul__(self, times: int) -> "Tasks":
        return self[np.tile(np.arange(len(self)), times)]

    __rmul__ = __mul__

    def checksum(self) -> str:
        """SHA-256 of the values in float32, which hides last-digit differences between libms."""
        digest = hashlib.sha256()
        for name in sorted(self.arrays):
            digest.update(f"{name}{self.arrays[name].shape}".encode())
            array = self.arrays[name]
            for part in array if is_shared(array) else [array]:
                digest.update(np.ascontiguousarray(part, dtype="<f4").data)
        return digest.hexdigest()
