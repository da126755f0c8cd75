"""The file or folder that a command is to write."""

import os
from pathlib import Path

from metarl_agents.results.trajectories import check_writable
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
    if path.is_symlink() and not (target := Path(os.path.realpath(path))).parent.is_dir():
        raise FileNotFoundError(f"cannot write {given}: it links to {target}, in no folder")
    check_writable(path)
    _make_writable(path.resolve().parent if path.is_symlink() else path.parent, given)
    return path


def prepare_folder(given: StrPath, flag: str) -> Path:
    """The same for a flag that names a folder."""
    path = expanded(given)
    if path.suffix.lower() in (".npz", ".json") and not path.is_dir():
        raise ValueError(f"{flag} takes a folder, which gets a file for each result; got {given}")
    _make_writable(path, given)
    return path


def _make_writable(folder: Path, given: StrPath) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(
            f"cannot write {given}: {error.filename} is a file or a broken link"
        ) from None
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {given}: its folder is read-only")
