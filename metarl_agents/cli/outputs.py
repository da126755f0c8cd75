"""The file or folder that a command is to write."""

import os
from pathlib import Path

from metarl_agents.results.trajectories import check_writable
from metarl_envs.files import StrPath, expanded


def prepare_output(name: StrPath, *suffixes: str) -> Path:
    """Make the file's folder, or refuse before the work is done that would then be lost.

    Insisting on a suffix keeps a slip of the hand from replacing one of the command's inputs.
    """
    path = expanded(name)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"--out must end in {suffixes[0]}, got {name}")
    if path.is_dir():
        raise IsADirectoryError(f"--out takes a file, and {name} is a folder")
    if path.is_symlink() and not (target := Path(os.path.realpath(path))).parent.is_dir():
        raise FileNotFoundError(f"cannot write {name}: it links to {target}, in no folder")
    check_writable(path)
    _make_writable(path.resolve().parent if path.is_symlink() else path.parent, name)
    return path


def prepare_folder(name: StrPath, flag: str) -> Path:
    """The same for a flag that names a folder."""
    path = expanded(name)
    if path.suffix.lower() in (".npz", ".json") and not path.is_dir():
        raise ValueError(f"{flag} takes a folder, which gets a file for each result; got {name}")
    _make_writable(path, name)
    return path


def _make_writable(folder: Path, name: StrPath) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(
            f"cannot write {name}: {error.filename} is a file or a broken link"
        ) from None
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {name}: its folder is read-only")
