"""Importing what the user names as `MODULE:NAME`. Text from a stored file never comes here."""

import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from metarl_envs.checks import one_of
from metarl_envs.files import expanded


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
        found = import_module(module)
    except (Exception, SystemExit) as error:
        raise ImportError(f"cannot import {source!r}: {_cause(error, folder)}") from error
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


def _cause(error: BaseException, folder: Path) -> str:
    """The error, and the deepest line that led to it in a file of `folder`."""
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (file := Path(frame.filename)).parent == folder:
            return f"{cause} ({file.name}, line {frame.lineno}, in {frame.name})"
    return cause
