"""Which code is the user's, and checksums of its source files."""

import ast
import dataclasses
import hashlib
import inspect
import struct
import sys
import sysconfig
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

Checksums = dict[str, str | None]

_SCRIPT = "__main__"

_as_loaded: dict[str, tuple[Any, str | None]] = {}
"""By a module's name: its spec and its checksum, since its file may be edited while it runs."""
_installed: dict[str, ModuleType] = {}
"""The thousands of modules that have been found not to be the user's."""


def hashed(*parts: object) -> str:
    """The checksum of bytes as they are, and of other parts by their `repr`."""
    total = hashlib.sha256()
    for part in parts:
        total.update(part if isinstance(part, bytes) else ascii(part).encode())
    return total.hexdigest()[:16]


@cache
def _is_users_file(module: str, file: str) -> bool:
    path = Path(file)
    ours = module.partition(".")[0] in ("metarl_agents", "metarl_envs")
    ours |= path == Path(__file__).parents[1] / "__main__.py"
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
        return hashed(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                line
                for line in body
                if not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
            ]
    return hashed(ast.dump(tree))


@lru_cache(4096)
def definition(code: CodeType) -> str:
    """A function's own source, which tells one lambda from another."""
    with suppress(OSError, SyntaxError):
        nodes = ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
        functions = (node for node in nodes if isinstance(node, ast.Lambda | ast.FunctionDef))
        found = [each for each in functions if each.lineno == code.co_firstlineno]
        return "\n".join([code.co_name, *map(ast.unparse, found)])
    return code.co_name


@cache
def assigned_in(cls: Any, methods: tuple[str, ...]) -> frozenset[str]:
    """The attributes that these methods of a class and its bases assign, by their source."""
    names: set[str] = set()
    for method in (vars(base).get(name) for base in cls.__mro__ for name in methods):
        if isinstance(method, FunctionType):
            nodes = ast.walk(ast.parse(definition(method.__code__)))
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


@lru_cache(4096)
def _class_source(cls: type) -> str:
    with suppress(OSError, TypeError):
        return _statements(textwrap.dedent(inspect.getsource(cls)))
    return ""


def class_sources(things: Iterable[Any]) -> str:
    """One checksum of the user's classes alone. Results of other classes are not pooled."""
    classes = (code for code in users_code(things) if isinstance(code, type))
    texts = [*filter(None, map(_class_source, classes))]
    return hashed(texts) if texts else ""


def users_modules() -> dict[str, ModuleType]:
    """The loaded modules whose files lie outside the installed packages."""
    found = {}
    for name, module in sys.modules.copy().items():
        if _installed.get(name) is module or not isinstance(module, ModuleType):
            continue
        if name != "__mp_main__" and isinstance(file := vars(module).get("__file__"), str):
            if _is_users_file(name, file):
                found[name] = module
            elif name != _SCRIPT:  # a notebook's is given the file of each script that it runs
                _installed[name] = module
    return found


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
        named[name] = hashed(others) if all(others) else None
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
