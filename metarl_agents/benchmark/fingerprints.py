"""What tells one of a user's agents from another: its values, its code and its arrays.

An agent of the user's has no config to ask. Its settings are whatever it can reach: attributes,
defaults, the arguments of a `partial`, and the variables that its code reads.
"""

import dataclasses
import dis
import inspect
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from metarl_agents.benchmark.digests import (
    INERT,
    as_scalar,
    attributes_of,
    codes,
    digest,
    enclosed,
    instructions,
    is_network,
)

_DEPTH = 6
_SHORT = 8  # entries of a list that is shown as it is
_MOST_ENTRIES = 100_000
_SEEDS = ("seed", "training_seed")
_OURS = ("metarl_agents", "metarl_envs", "builtins")


@cache
def _is_library(module: str | None) -> bool:
    if (module or "builtins").partition(".")[0] in (*_OURS, *sys.builtin_module_names):
        return True
    file = Path(getattr(sys.modules.get(module or ""), "__file__", None) or "")
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    return module != "__main__" and bool(
        installed or file.is_relative_to(sysconfig.get_path("stdlib"))
    )


class Fingerprint:
    """A walk over an agent. Each finding has the name of the variable that holds it."""

    def __init__(self, agent: Any) -> None:
        self.values: dict[str, Any] = {}
        self.arrays: dict[str, str] = {}
        """Digests of arrays, networks and other libraries' objects: what training changes."""
        self._code: list[Any] = []
        self._keys: dict[str, str] = {}  # of each dict that was opened
        self._seen: dict[int, Any] = {}
        self._walk("", agent, 0)
        self.code = digest(self._code)[:8] if self._code else ""

    def without_state(self, later: "Fingerprint") -> None:
        """Forget whatever changed while the agent played, such as a log or a counter."""
        changed = tuple(f"{k}." for k, keys in self._keys.items() if later._keys.get(k) != keys)
        for ours, theirs in ((self.values, later.values), (self.arrays, later.arrays)):
            for key in [*ours]:
                if key.startswith(changed) or key not in theirs or ours[key] != theirs[key]:
                    del ours[key]

    @property
    def seeds(self) -> dict[str, int]:
        """The values that are called a seed."""
        named = {k: v for k, v in self.values.items() if k.rpartition(".")[2] in _SEEDS}
        return {key: value for key, value in named.items() if type(value) is int and value >= 0}

    @property
    def weights(self) -> str:
        return digest(self.arrays)[:8] if self.arrays else ""

    def _put(self, table: dict[str, Any], name: str, value: Any) -> None:
        while table.get(name, value) != value:  # two variables of one name
            name += "'"
        table[name] = value

    def _walk(self, name: str, value: Any, depth: int) -> None:
        try:
            self._value(name, value, depth)
        except Exception:  # an object may refuse to be read, which must not stop a score
            self._put(self.arrays, name, type(value).__qualname__)

    def _fallback(self, name: str, value: Any, depth: int) -> None:
        """A default or a class attribute, whose name an argument or an attribute may have taken."""
        if name in self.values and (scalar := as_scalar(value)):
            self._code.append((name, scalar))
        else:
            self._walk(name, value, depth)

    def _value(self, name: str, value: Any, depth: int) -> None:
        if scalar := as_scalar(value):
            self._put(self.values, name, *scalar)
        elif isinstance(value, list | tuple | set | frozenset) and not hasattr(value, "_fields"):
            self._sequence(name, value, depth)
        elif id(value) not in self._seen and not isinstance(value, INERT):
            self._seen[id(value)] = value
            self._object(name, value, depth)

    def _sequence(self, name: str, value: Any, depth: int) -> None:
        scalars = [as_scalar(each) for each in islice(value, _SHORT + 1)]
        if isinstance(value, list | tuple) and len(value) <= _SHORT and all(scalars):
            self._put(self.values, name, [each for (each,) in scalars])
        elif isinstance(value, list | tuple) and len(value) <= _SHORT and all(map(callable, value)):
            self._members(name, dict(enumerate(value)), depth)
        else:
            self._put(self.arrays, name, digest(value, _MOST_ENTRIES))

    def _members(self, name: str, members: Mapping[Any, Any], depth: int) -> None:
        self._keys[name or "."] = digest(list(members))
        for key, each in members.items():
            self._walk(f"{name}.{key}" if name else str(key), each, depth + 1)

    def _object(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, partial):
            positional = {f"argument {number}": each for number, each in enumerate(value.args)}
            self._members(name, {**positional, **value.keywords}, depth)
            self._walk(name, value.func, depth)
        elif isinstance(value, MethodType | staticmethod | classmethod | property):
            for part in ("__self__", "__func__", "fget"):
                if hasattr(value, part):
                    self._walk(name, getattr(value, part), depth)
        elif isinstance(value, FunctionType):
            self._function(value, depth)
        elif isinstance(value, type):
            self._class(value, depth)
        elif inspect.isroutine(value) or isinstance(value, np.ufunc):
            self._code.append(getattr(value, "__name__", ""))
        elif isinstance(value, Mapping) and len(value) <= 8 * _SHORT and depth < _DEPTH:
            self._members(name, value, depth)
        elif isinstance(value, tuple):
            self._members(name, value._asdict(), depth)  # type: ignore[attr-defined]
        else:
            self._instance(name, value, depth)

    def _instance(self, name: str, value: Any, depth: int) -> None:
        kind, attributes = type(value), attributes_of(value)
        plain = dataclasses.is_dataclass(value) or kind.__name__.endswith("Namespace")
        if is_network(value):
            self._put(self.arrays, name, digest(value))
            self._put(self.values, f"{name or 'network'} layers", digest(repr(value))[:8])
            attributes = {k: v for k, v in attributes.items() if k[0] != "_" and k != "training"}
        elif depth >= _DEPTH or (_is_library(kind.__module__) and not plain):
            self._put(self.arrays, name, digest(value, _MOST_ENTRIES))
            stated = getattr(value, "settings", None)
            seeds = {key: getattr(value, key, None) for key in _SEEDS}
            attributes = {**stated} if isinstance(stated, Mapping) else {}
            attributes |= {key: seed for key, seed in seeds.items() if type(seed) is int}
        self._members(name, attributes, depth)
        self._class(kind, depth)

    def _class(self, kind: type, depth: int) -> None:
        for base in kind.__mro__:
            if _is_library(base.__module__):
                self._code += [base.__qualname__] * (base is kind and depth > 0)
                continue
            for key, each in vars(base).items():
                if not key.startswith(("__", "_abc")) or isinstance(each, FunctionType):
                    self._fallback(key, each, depth)

    def _function(self, function: FunctionType, depth: int) -> None:
        code, variables = function.__code__, enclosed(function)
        if _is_library(function.__module__):  # what it encloses may still be the user's
            self._code.append(function.__qualname__)
        else:
            self._code.append(instructions(code))
            positional = reversed(code.co_varnames[: code.co_argcount])
            defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
            for key, each in {**defaults, **(function.__kwdefaults__ or {})}.items():
                self._fallback(key, each, depth)
            variables |= _globals_read(function)
        for key, each in variables.items():
            if not key.startswith("__"):
                self._walk(key, each, depth)


def _globals_read(function: FunctionType) -> dict[str, Any]:
    """With what it names in a module of the user's, as in `config.EPSILON`."""
    steps = [step for code in codes(function.__code__) for step in dis.get_instructions(code)]
    read = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
    found = {name: function.__globals__[name] for name in read if name in function.__globals__}
    named = [name for code in codes(function.__code__) for name in code.co_names]
    for name, module in [*found.items()]:
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            found |= {f"{name}.{key}": vars(module)[key] for key in named if key in vars(module)}
    return found
