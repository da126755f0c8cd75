"""What every stored format shares: whole-or-nothing writes, strict reads, library versions."""

import functools
import json
import os
import secrets
import shutil
import time
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from metarl_envs.checks import whole
from metarl_envs.limits import MAX_FILE_BYTES, MAX_JSON_BYTES

StrPath = str | os.PathLike[str]

_BLOCK = 2**20
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)  # seconds
# What zipfile and NumPy raise, depending on which bytes are wrong.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def expanded(path: StrPath) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise on a name such as `~old`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def blaming(place: StrPath) -> Iterator[None]:
    """Name the file in which a bad value was found."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from error


def patiently(change: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    """Replace or remove a file. Windows forbids that for as long as a reader has it open."""
    for pause in _PAUSES:
        try:
            change(*args, **kwargs)
        except PermissionError as error:
            if getattr(error, "winerror", None) is None:
                raise
            time.sleep(pause)
        else:
            return
    change(*args, **kwargs)


def atomic_write(path: StrPath, data: bytes) -> None:
    """Replace `path` with `data`. After a crash or on a full disk it keeps its old contents.

    A symbolic link stays one, and the file keeps its permissions.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(target, partial)
        patiently(partial.replace, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def check_size(path: StrPath, size: int, limit: int) -> None:
    """Refuse a file that holds more than `limit` bytes."""
    if size > limit:
        raise ValueError(f"{path} holds {size:,} bytes; the limit is {limit:,}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {repeated!r} appears more than once")
    return mapping


def read_json(path: StrPath) -> Any:
    """Parse a JSON file in any Unicode encoding. A repeated key is ambiguous, so it is refused."""
    check_size(path, Path(path).stat().st_size, MAX_JSON_BYTES)
    with Path(path).open("rb") as file:  # a pipe does not tell its size beforehand
        data = b"".join(islice(iter(lambda: file.read(_BLOCK), b""), MAX_JSON_BYTES // _BLOCK + 1))
    check_size(path, len(data), MAX_JSON_BYTES)
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def check_format(data: Any, name: str, newest: int) -> None:
    """Refuse JSON that is not of the format `name`, or is of a later version than `newest`."""
    if not isinstance(data, dict) or data.get("format") != name:
        raise ValueError(f'not a {name} file: it lacks "format": "{name}"')
    version = whole("format_version", data.get("format_version"), 1)
    if version > newest:
        raise ValueError(
            f"format version {version} is newer than this metarl-suite reads ({newest}); "
            "upgrade metarl-suite"
        )


def read_npz(
    path: Path, what: str, name: str, newest: int, only: Sequence[str] = ()
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The arrays, or `only` some, and any JSON "metadata", which must be of the format `name`.

    Nothing is unpickled. `what` is the kind of file, for errors.
    """
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                size = sum(member.file_size for member in archive.infolist())
            check_size("it", size, MAX_FILE_BYTES)
            file.seek(0)
            with np.load(file, allow_pickle=False) as stored:
                arrays = {key: stored[key] for key in only or stored.files}
            if "metadata" not in arrays:
                return arrays, None
            metadata = json.loads(str(arrays.pop("metadata")))
            check_format(metadata, name, newest)
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a readable {what}: {error}") from error
    return arrays, metadata


@functools.cache
def _version(name: str) -> str:
    from importlib.metadata import version  # at the top, a fifth of this package's import time

    return version(name)


def library_versions() -> dict[str, str]:
    """The installed versions of the libraries that a result depends on."""
    names = ("metarl-suite", "numpy", "gymnasium", "pettingzoo", "torch")
    return {name: _version(name) for name in names}
