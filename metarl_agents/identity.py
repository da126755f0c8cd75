"""Whether stored work is that of today's program: by declared values and by checksums.

Only settings are stored as they are. Everything else is a checksum, so no file gives away a value
that the user did not hand over. A checksum of None stands for something that cannot be known.
"""

import ast
import dataclasses
import hashlib
import inspect
import os
import re
import struct
import sys
import sysconfig
import textwrap
import weakref
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cache, lru_cache, partial
from importlib.machinery import SourceFileLoader
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import Env, Space

Checksums = dict[str, str | None]

_SCALARS = (Number, str, bytes, np.generic, Enum, range, os.PathLike)
_NO_VALUES = (type, ModuleType, Space)
_DEEPEST = 8
_MOST_FILES, _MOST_BYTES = 10_000, 2**31
_SCRIPT = "__main__"

_first_values: dict[int, Checksums] = {}
"""By an object's id: what the attributes that play has changed were when it was first given."""
_as_loaded: dict[str, tuple[Any, str | None]] = {}
"""By a module's name: its spec and its checksum, since its file may be edited while it runs."""


def checksum(value: Any, holder: Any = None) -> str:
    """Of numbers, text, arrays and containers of them. Any other object counts by its name.

    With the `holder` of the value, an object also counts by its own attributes.
    """
    total = hashlib.sha256()
    for part in _parts(value, _DEEPEST, None if holder is None else {id(holder)}):
        total.update(part if isinstance(part, bytes) else ascii(part).encode())
    return total.hexdigest()[:16]


def _parts(value: Any, depth: int, opened: set[int] | None) -> Iterator[Any]:
    if _is_tensor(value):
        value = value.detach().cpu().to_dense()
        value = (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.shape, value.tobytes())
    elif value is None or isinstance(value, _SCALARS):
        yield value.item() if isinstance(value, np.generic) else value
    elif depth and isinstance(value, set | frozenset):
        yield sorted(map(checksum, value))
    elif depth and (members := _members(value)) is not None:
        yield len(members)
        for member in members:
            yield from _parts(member, depth - 1, opened)
    else:
        yield getattr(value, "__qualname__", type(value).__qualname__)
        if depth and opened is not None and not isinstance(value, _NO_VALUES):
            yield from _parts(_values_in(value, opened), depth - 1, opened)


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "detach") and hasattr(type(value), "numpy")


def _values_in(thing: Any, opened: set[int]) -> dict[str, Any]:
    """All the attributes of an object of the user's; the numbers and text of a library's."""
    if id(thing := thing.unwrapped if isinstance(thing, Env) else thing) in opened:
        return {}
    opened.add(id(thing))
    values = {k: v for k, v in attributes(thing).items() if not k.startswith("_np_random")}
    if is_users(type(thing)):
        return values
    return {
        k: v for k, v in values.items() if isinstance(v, (*_SCALARS, np.ndarray)) or _is_tensor(v)
    }


def _members(value: Any) -> list[Any] | None:
    """What a container, a record or a function was given."""
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, list | tuple | np.ndarray):
        return list(value.flat if isinstance(value, np.ndarray) else value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, Namespace | SimpleNamespace):
        return [vars(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [{field.name: getattr(value, field.name, 0) for field in dataclasses.fields(value)}]
    if isinstance(value, FunctionType):
        with suppress(ValueError):  # a variable that is not assigned yet
            outer = inspect.getclosurevars(value)
            read = {**outer.globals, **outer.nonlocals}
            source = _definition(value.__code__) if is_users(value) else value.__name__
            return [
                source,
                value.__defaults__,
                {k: _as_read(read[k], source) for k in sorted(read)},
            ]
    return None


def _as_read(variable: Any, source: str) -> Any:
    """A function's outer variable. Of a record, such as `args`, only the fields that it names."""
    if isinstance(variable, (*_SCALARS, np.ndarray, tuple)):
        return variable
    named = isinstance(variable, Namespace | SimpleNamespace) or is_users(type(variable))
    fields = variable if isinstance(variable, Mapping) else attributes(variable) if named else {}
    return {word: fields[word] for word in re.findall(r"\w+", source) if word in fields}


def contents(path: str | os.PathLike[str]) -> str | None:
    """The checksum of a data file or folder, wherever it lies; None if it is too large to read.

    It is "" for a folder that is empty, or that holds a run or the working directory.
    """
    root, files = Path(path).expanduser(), []
    if Path.cwd().is_relative_to(root.resolve()):
        return ""
    for file in root.rglob("*") if root.is_dir() else [root]:
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(root).parts):
            files.append((file, file.stat()))
        if file.name == ".metarl.lock" or (file != root and file.name == "metrics.jsonl"):
            return ""
        if len(files) > _MOST_FILES:
            return None
    if sum(stat.st_size for _, stat in files) > _MOST_BYTES:
        return None
    hashed = (
        (file.relative_to(root).as_posix(), _file_checksum(file, stat.st_size, stat.st_ctime_ns))
        for file, stat in files
    )
    return checksum(sorted(hashed)) if files else ""


@lru_cache(_MOST_FILES)
def _file_checksum(file: Path, size: int, changed: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def names_data(value: Any) -> bool:
    """Whether a value is the path of a file or folder with `contents`."""
    named = isinstance(value, str | os.PathLike) and os.fspath(value) != ""
    found = named and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    return found and contents(value) != ""


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own attributes, over those that the user's classes give it."""
    found: dict[str, Any] = {}
    for base in filter(is_users, reversed(type(thing).__mro__)):
        found |= {k: v for k, v in vars(base).items() if not hasattr(v, "__get__")}
    found |= getattr(thing, "__dict__", {})
    return {name: value for name, value in found.items() if not name.startswith(("__", "_abc"))}


def held(thing: Any) -> Checksums:
    """A checksum of each value that an object held when it was first given, by attribute.

    None is a value only for an argument of the constructor: elsewhere it waits for `reset`.
    """
    arguments = inspect.signature(type(thing).__init__).parameters
    found: Checksums = {}
    for name, value in attributes(thing).items():
        if names_data(value):
            found[name] = contents(value)
        elif name in ("env", "aec_env") and hasattr(value, "step"):
            continue  # a wrapper's env is a layer of its own
        elif value is not None or name.lstrip("_") in arguments:
            found[name] = checksum(value, thing)
    found |= _first_values.get(id(thing), {})
    return {name: value for name, value in found.items() if value != ""}


@contextmanager
def in_play(things: Iterable[Any]) -> Iterator[None]:
    """What changes in these objects meanwhile is their state, which `held` then looks past."""
    before = [(thing, held(thing)) for thing in things]
    try:
        yield
    finally:
        for thing, old in before:
            fix_values(thing, {name: old.get(name, "") for name in unlike(old, held(thing))})


def unlike(one: Checksums, other: Checksums) -> list[str]:
    return [name for name in one | other if one.get(name, "") != other.get(name, "")]


def fix_values(thing: Any, values: Checksums) -> None:
    """From now on `held` gives these for the object; "" leaves an attribute out."""
    if values:
        if id(thing) not in _first_values:
            weakref.finalize(thing, _first_values.pop, id(thing), None)
        _first_values.setdefault(id(thing), {}).update(values)


@cache
def _is_users_file(module: str, file: str) -> bool:
    path = Path(file)
    ours = module.partition(".")[0] in ("metarl_agents", "metarl_envs")
    ours |= path == Path(__file__).with_name("__main__.py")
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    libraries = (sysconfig.get_path(name) for name in ("stdlib", "scripts"))
    return not (ours or installed or any(map(path.is_relative_to, libraries)))


def _file_of(module: str | None) -> str | None:
    return getattr(sys.modules.get(module or ""), "__file__", None)


def _users_files(code: Any) -> list[str]:
    """The user's files in which a function, or the methods of a class itself, were written."""
    module, file = code.__module__ or "", _file_of(code.__module__)
    if module != _SCRIPT and file and not _is_users_file(module, file):
        return []
    functions = [code]
    if isinstance(code, type):  # those of a dataclass or a named tuple are partly generated
        generated = dataclasses.is_dataclass(code) or hasattr(code, "_fields")
        functions = [f for name, f in vars(code).items() if not (generated and name[0] == "_")]
    files = [f.__code__.co_filename for f in functions if isinstance(f, FunctionType)]
    files = [each for each in files if each != "<dynamic-code>"]  # cloudpickle has rebuilt it
    if not files and (file or module == _SCRIPT):
        files = [file or "<no file>"]
    return sorted({each for each in files if _is_users_file(module, each)})


def is_users(code: Any) -> bool:
    """Whether a class or function was written outside the installed packages."""
    return isinstance(code, type | FunctionType) and bool(_users_files(code))


def users_code(things: Iterable[Any]) -> list[Any]:
    """The user's functions and classes among `things`, and among the classes of `things`."""
    found: dict[Any, None] = {}
    for thing in things:
        while isinstance(thing, partial) or inspect.ismethod(thing):
            thing = thing.func if isinstance(thing, partial) else thing.__self__
        kind = thing if isinstance(thing, type | FunctionType) else type(thing)
        found |= dict.fromkeys(filter(is_users, getattr(kind, "__mro__", [kind])))
    return list(found)


@lru_cache(4096)
def _statements(source: str | bytes) -> str:
    """The checksum of source code without its comments, docstrings and layout."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return checksum(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                line
                for line in body
                if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ]
    return checksum(ast.dump(tree))


@lru_cache(4096)
def _definition(code: CodeType) -> str:
    """A function's own source, which tells one lambda from another."""
    with suppress(OSError, SyntaxError):
        nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
        functions = (node for node in nodes if isinstance(node, ast.Lambda | ast.FunctionDef))
        found = [each for each in functions if each.lineno == code.co_firstlineno]
        return "\n".join([code.co_name, *map(ast.unparse, found)])
    return code.co_name


@cache
def assigned_in(cls: type, methods: tuple[str, ...]) -> frozenset[str]:
    """The attributes that these methods of a class and its bases assign, by their source."""
    names: set[str] = set()
    for method in (vars(base).get(name) for base in cls.__mro__ for name in methods):
        if isinstance(method, FunctionType):
            nodes = ast.walk(ast.parse(_definition(method.__code__)))
            targets = (
                n for n in nodes if isinstance(n, ast.Attribute) and type(n.ctx) is ast.Store
            )
            names |= {each.attr for each in targets if ast.unparse(each.value) == "self"}
    return frozenset(names)


def _edited_since_import(module: ModuleType) -> bool:
    """An import notes the size and time of its source in the header of the compiled file."""
    if sys.dont_write_bytecode or type(module.__loader__) is not SourceFileLoader:
        return False
    with suppress(OSError, TypeError):
        with Path(vars(module).get("__cached__")).open("rb") as file:  # type: ignore[arg-type]
            flags, *then = struct.unpack("<4xIII", file.read(16))
        now = Path(module.__file__ or "").stat()
        return not flags and then != [int(now.st_mtime), now.st_size]
    return False


def _source_checksum(file: str | Path) -> str | None:
    return _statements(Path(file).read_bytes()) if Path(file).is_file() else None


def class_sources(things: Iterable[Any]) -> str:
    """One checksum of the user's classes alone. Results of other classes are not pooled."""
    texts = []
    for code in users_code(things):
        with suppress(OSError, TypeError):
            if isinstance(code, type):
                texts.append(_statements(textwrap.dedent(inspect.getsource(code))))
    return checksum(texts) if texts else ""


def users_modules() -> dict[str, ModuleType]:
    """The loaded modules whose files lie outside the installed packages."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType) and name != "__mp_main__"
        if isinstance(file := vars(module).get("__file__"), str) and _is_users_file(name, file)
    }


def loaded_sources() -> Checksums:
    """A checksum of each of the user's source files that is loaded, by its module's name."""
    modules = users_modules()
    for name, module in modules.items():
        load = module.__spec__ or module  # a reload replaces the spec
        if _as_loaded.get(name, (None,))[0] is not load:
            found = _source_checksum(module.__file__ or "") or ""
            _as_loaded[name] = load, None if _edited_since_import(module) else found
    return {name: _as_loaded[name][1] for name in modules if _as_loaded[name][1] != ""}


def sources(things: Iterable[Any], always: bool = False) -> Checksums:
    """`loaded_sources`, with each function and class of `things`.

    It is empty if none of them is the user's, unless it is wanted `always`.
    """
    named: Checksums = {}
    for code in users_code(things):
        loaded = _file_of(code.__module__)
        others = [_source_checksum(file) for file in _users_files(code) if file != loaded]
        name = f"{code.__module__}:{code.__qualname__}"
        named[name] = checksum(others) if all(others) else None
    return {_SCRIPT: "", **loaded_sources(), **named} if named or always else {}


def rehashed(stored: Checksums, now: Checksums) -> Checksums:
    """`now`, with the files of `stored` that are not loaded yet, as an import would find them."""
    found = dict(now)
    for name in (key for key in stored.keys() - now.keys() if ":" not in key):
        stems = (Path(entry, *name.split(".")) for entry in sys.path)
        files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        found[name] = next(filter(None, map(_source_checksum, files)), "")
    return found


def edits(stored: Checksums, now: Checksums) -> list[str]:
    """Why the code that made `stored` may not be today's, in words; empty if it is."""
    now, found = rehashed(stored, now), []
    for name in stored | {key: None for key in now if ":" in key}:
        short = "the script" if name == _SCRIPT else name.rpartition(":")[2]
        if name not in stored or name not in now:
            found.append(f"{name} takes part in only one of them")
        elif stored[name] is None or now[name] is None:
            found.append(f"{short} has no source on record, so an edit cannot be ruled out")
        elif stored[name] != now[name]:
            found.append(f"{short} has changed")
    return found


def changed_values(stored: Checksums, now: Checksums) -> list[str]:
    """The attributes that both have, and that differ or cannot be compared, in words."""
    return [
        f"{name} has changed" if stored[name] and now[name] else f"{name} cannot be compared"
        for name in stored
        if name in now and (stored[name] != now[name] or now[name] is None)
    ]


def differences(stored: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The settings that differ, in words."""
    return [
        f"{name} is {stored.get(name)!r}, not {now.get(name)!r}"
        for name in {**stored, **now}
        if stored.get(name) != now.get(name)
    ]


def first_few(changes: list[str]) -> str:
    return "; ".join(changes[:3]) + (f"; and {len(changes) - 3} more" if changes[3:] else "")
