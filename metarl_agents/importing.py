"""The user's code: importing what is named as `MODULE:NAME`, and saying where in it an error arose.

Text from a stored file never comes here.
"""

import importlib
import sys
import traceback
from pathlib import Path
from typing import Any

import gymnasium

import metarl_agents
import metarl_envs
from metarl_envs.checks import one_of
from metarl_envs.files import expanded

_CALLERS = tuple(
    package.__path__[0] for package in (metarl_agents, metarl_envs, gymnasium, importlib)
)
"""Packages that may stand between ours and the user's code."""


def import_object(text: str) -> Any:
    """`MODULE:NAME`, from the current directory or an installed package, or `FILE.py:NAME`."""
    source, _, path = text.rpartition(":")
    folder, module = Path.cwd(), source
    if source.endswith(".py"):
        file = expanded(source).resolve()
        if not file.is_file():
            raise FileNotFoundError(f"there is no file {source}")
        if "." in file.stem:
            raise ImportError(f"Python cannot import {file.name}, with two dots; rename it")
        folder, module = file.parent, file.stem
    if str(folder) not in sys.path:  # last, so that it hides no installed package
        sys.path.append(str(folder))
    try:
        found = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise ImportError(f"cannot import {source!r}: {cause_of(error)}") from error
    own, loaded = folder / f"{module}.py", getattr(found, "__file__", None)
    if own.is_file() and not (loaded and own.samefile(loaded)):
        raise ImportError(f"{own.name} has the name of another module, {found!r}; rename it")
    for name in path.split("."):
        public = [each for each in dir(found) if each == name or not each.startswith("_")]
        found = getattr(found, one_of(f"name in {source}", name, public))
    return found


def imported_id(text: str) -> str:
    """The ID of `MODULE:ID` or `FILE.py:ID`, once the module that registers it is imported."""
    source, _, env_id = text.rpartition(":")
    if source:
        import_object(f"{source}:__name__")
    return env_id


def cause_of(error: BaseException) -> str:
    """The error, and the deepest line in the user's own file rather than in a library it called."""
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<frozen")
        and not any(map(Path(frame.filename).is_relative_to, _CALLERS))
    ]
    if not frames:
        return cause
    line = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{cause} ({Path(line.filename).name}, line {line.lineno}, in {line.name})"
