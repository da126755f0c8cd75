"""What an env holds: a faithful copy of it, and a checksum that shows when it changes."""

import copy
import pickle
import zlib
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

from metarl_agents.rl.running import layers


def rebuilt_layers(env: Any) -> list[Any]:
    """The layers that a copy or a pickle would make anew from their constructor's arguments."""
    return [layer for layer in layers(env) if isinstance(layer, EzPickle)]


def copy_of(env: Any) -> Any:
    """A deep copy in which `EzPickle` layers keep their attributes.

    An attribute of theirs that cannot be copied, such as a font, comes from the constructor.
    """
    special = rebuilt_layers(env)
    memo: dict[int, Any] = {id(layer): object.__new__(type(layer)) for layer in special}
    memo[id(memo)] = []  # deepcopy's list of what it keeps alive
    for layer in special:
        attributes, rebuilt = vars(memo[id(layer)]), None
        for name, value in vars(layer).items():
            known = len(memo)
            try:
                attributes[name] = copy.deepcopy(value, memo)
            except (TypeError, pickle.PicklingError):
                while len(memo) > known:  # half-made objects
                    memo.popitem()
                rebuilt = copy.deepcopy(layer) if rebuilt is None else rebuilt
                attributes[name] = vars(rebuilt)[name]
    return copy.deepcopy(env, memo)


class Contents:
    """A walk over all that can be reached from an env, through closures too."""

    def __init__(self, env: Any, *, generators: bool = True) -> None:
        self.checksum = self.size = 0
        self.objects: dict[int, Any] = {}
        self._generators = generators
        waiting = [env]
        while waiting:
            waiting.extend(self._visit(waiting.pop()))

    def _visit(self, value: Any) -> Iterable[Any]:
        """Count the value's own data, and return what it refers to."""
        if value is None or isinstance(value, int | float | complex | str | bytes | np.generic):
            return self._count(repr(value).encode())
        if isinstance(value, np.ndarray):
            return value.flat if value.dtype == object else self._count(value.tobytes())
        if isinstance(value, type | ModuleType) or id(value) in self.objects:
            return ()
        self.objects[id(value)] = value
        if isinstance(value, Mapping):
            return [*value.keys(), *value.values()]
        if isinstance(value, list | tuple | set | frozenset | deque):
            return [len(value), *value]
        if isinstance(value, np.random.Generator | np.random.RandomState) and not self._generators:
            return ()
        if type(value).__name__ == "MjData":  # holds timings; MuJoCo's reset clears the rest
            return ()
        if isinstance(value, MethodType):
            return [value.__self__, value.__func__]
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, FunctionType):
            return _used_by(value)
        if attributes := getattr(value, "__dict__", None):
            return [v for k, v in attributes.items() if self._generators or k != "_np_random"]
        with suppress(Exception):  # what cannot be pickled, such as a lock, is left out
            self._count(pickle.dumps(value))
        return ()

    def _count(self, data: bytes) -> tuple[()]:
        self.checksum, self.size = zlib.crc32(data, self.checksum), self.size + len(data)
        return ()


def _used_by(function: FunctionType) -> list[Any]:
    """Its identity, its defaults, and the variables of other scopes that it reads."""
    used = [id(function.__code__), function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            used.append(cell.cell_contents)
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    return used + [value for value in named if not callable(value)]
