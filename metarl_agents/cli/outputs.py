"""The file that a command's `--out` names."""

import os
from pathlib import Path

from metarl_envs.files import StrPath, expanded


def prepare_output(given: StrPath, *suffixes: str) -> Path:
    """Make the file's folder, or refuse before the work is done that would then be lost.

    Insisting on a suffix keeps a slip of the hand from replacing one of the command's inputs.
    """
    path = expanded(given)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"--out must end in {suffixes[0]}, got {given}")
    if path.is_dir():
        raise IsADirectoryError(f"--out takes a file, and {given} is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(f"cannot write {given}: {error.filename} is a file") from None
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write {given}: its folder is read-only")
    return path
