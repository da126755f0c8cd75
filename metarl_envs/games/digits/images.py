"""Handwritten digits: scikit-learn's bundled 8×8 ones, or MNIST's standard files from a folder."""

import functools
import gzip
import math
import zlib
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.arrays import Array, take
from metarl_envs.checks import fits
from metarl_envs.files import expanded

SPLITS = {"train": "train", "test": "t10k"}
"""Each split's prefix among MNIST's files."""
_HELD_OUT_EVERY = 5


@dataclass(frozen=True, eq=False)
class Digits:
    """One split. Copies and pickles of it refer to its source, and do not carry its images."""

    source: tuple[str | None, str]
    pixels: NDArray[np.uint8]
    """(images, height * width)"""
    labels: NDArray[np.int64]
    shape: tuple[int, ...]
    full_ink: int

    def __reduce__(self) -> Any:
        return load_digits, self.source

    def seen(self, images: Array) -> Array:
        """(..., height * width), from 0 to 1."""
        ink = take(self.pixels, images).astype(np.float32)
        ink /= self.full_ink
        return ink

    def labels_of(self, seen: NDArray[np.float32]) -> NDArray[np.int64]:
        """The label of each row that `seen` gave; −1 for any other."""
        rows = np.rint(seen * self.full_ink).astype(np.uint8)
        return np.array([self._by_pixels.get(row.tobytes(), -1) for row in rows], np.int64)

    @functools.cached_property
    def _by_pixels(self) -> dict[bytes, int]:
        return dict(zip(map(bytes, self.pixels), self.labels.tolist(), strict=True))


def load_digits(folder: str | None, split: str) -> Digits:
    """scikit-learn's digits if there is no folder. Every fifth image of each class is "test"."""
    if folder is None:
        return _bundled(split)
    files = tuple(_find(folder, SPLITS[split], *kind) for kind in (("images", 3), ("labels", 1)))
    return _mnist(folder, split, files, tuple(file.stat().st_mtime_ns for file in files))


@functools.cache
def _bundled(split: str) -> Digits:
    from sklearn import datasets  # slow to import

    pixels, labels = datasets.load_digits(return_X_y=True)
    held_out = np.zeros(len(labels), np.bool_)
    for digit in range(10):
        held_out[np.flatnonzero(labels == digit)[::_HELD_OUT_EVERY]] = True
    kept = held_out == (split == "test")
    return Digits(
        (None, split), pixels[kept].astype(np.uint8), labels[kept].astype(np.int64), (8, 8), 16
    )


@functools.lru_cache(maxsize=4)
def _mnist(folder: str, split: str, files: tuple[Path, ...], _written: object) -> Digits:
    images, labels = _read_idx(files[0], 3), _read_idx(files[1], 1)
    if len(images) != len(labels):
        raise ValueError(f"{files[0]} has {len(images):,} images, but {len(labels):,} labels")
    if labels.max() > 9:
        raise ValueError(f"{files[1]}: labels must be from 0 to 9, got {labels.max()}")
    pixels = images.reshape(len(images), -1)
    return Digits((folder, split), pixels, labels.astype(np.int64), images.shape[1:], 255)


def _find(folder: str, prefix: str, kind: str, axes: int) -> Path:
    """Under either spelling and any suffix, in the folder or where torchvision puts it.

    An unzipper may have put each file in a folder of the same name.
    """
    pattern = f"{prefix}-{kind}[-.]idx{axes}-ubyte*"
    for inside, nested in product(("", "raw/", "MNIST/raw/"), ("", f"{pattern}/")):
        if paths := sorted(filter(Path.is_file, expanded(folder).glob(inside + nested + pattern))):
            return paths[0]
    raise FileNotFoundError(
        f"{folder} has no {prefix}-{kind}-idx{axes}-ubyte, zipped or not: one of MNIST's four files"
    )


def _read_idx(path: Path, axes: int) -> NDArray[np.uint8]:
    """An IDX file: two zeros, 8 for bytes, the number of axes, their big-endian sizes, the data."""
    with path.open("rb") as start:
        zipped = start.read(2) == b"\x1f\x8b"  # a browser may unzip a file and keep its name
    try:
        with gzip.open(path) if zipped else path.open("rb") as file:
            header = file.read(4 + 4 * axes)
            if len(header) < 4 + 4 * axes or header[:4] != bytes([0, 0, 8, axes]):
                raise ValueError(f"{path} is not an IDX file of bytes with {axes} axes")
            shape = np.frombuffer(header[4:], ">u4").tolist()
            fits(str(path), size := math.prod(shape))
            data = file.read(size + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} cannot be unzipped: {error}") from error
    if len(data) != size or not size:
        raise ValueError(f"{path} is empty, or does not hold the {shape} that its header states")
    return np.frombuffer(data, np.uint8).reshape(shape)
