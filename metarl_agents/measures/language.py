"""How compositional a language is, from two integer arrays with a row for each object.

`objects` are (rows, attributes) and `messages` (rows, length). A measure that is undefined, as all
are for a constant language, is NaN.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Whole = NDArray[np.int64]
Floats = NDArray[np.float64]

_PAIRS_AT_ONCE = 2**16


def topographic_similarity(objects: ArrayLike, messages: ArrayLike) -> float:
    """Spearman's correlation, over all pairs, of objects' Hamming and messages' edit distances."""
    objects, messages = _checked(objects, messages)
    rows = len(objects)
    # Distances are small whole numbers, so the pairs are only counted, by their two distances.
    counts = np.zeros((objects.shape[1] + 1, messages.shape[1] + 1))
    for block in np.array_split(np.arange(rows), min(rows, math.ceil(rows**2 / _PAIRS_AT_ONCE))):
        first, second = np.nonzero(block[:, None] < np.arange(rows))
        hamming = (objects[block[first]] != objects[second]).sum(axis=1)
        np.add.at(counts, (hamming, _edit_distances(messages[block[first]], messages[second])), 1)
    margins = counts.sum(axis=1), counts.sum(axis=0)
    ranks = [ties.cumsum() - ties / 2 - ties.sum() / 2 for ties in margins]  # centred mid-ranks
    spread = math.sqrt((margins[0] @ ranks[0] ** 2) * (margins[1] @ ranks[1] ** 2))
    return float(ranks[0] @ counts @ ranks[1] / spread) if spread else math.nan


def posdis(objects: ArrayLike, messages: ArrayLike) -> float:
    """Positional disentanglement: how far each position tells of one attribute alone.

    The mean, over positions that vary, of (largest − second largest I(position; attribute)) / H.
    """
    objects, messages = _checked(objects, messages)
    varying = messages[:, (messages != messages[0]).any(axis=0)]
    if not varying.size:
        return math.nan
    # A column of zeros stands for the second largest where there is only one attribute.
    shared = np.sort(np.pad(shared_bits(objects, varying), ((0, 0), (1, 0))), axis=1)
    return float(np.mean((shared[:, -1] - shared[:, -2]) / [_bits(each) for each in varying.T]))


def bosdis(objects: ArrayLike, messages: ArrayLike) -> float:
    """Bag-of-symbols disentanglement: `posdis` with each symbol's count in place of a position."""
    objects, messages = _checked(objects, messages)
    counts = [(messages == symbol).sum(axis=1) for symbol in np.unique(messages)]
    return posdis(objects, np.column_stack(counts))


def shared_bits(objects: Whole, messages: Whole) -> Floats:
    """(length, attributes): the mutual information of each position and each attribute."""
    bits = [[_bits(m) + _bits(o) - _bits(m, o) for o in objects.T] for m in messages.T]
    return np.maximum(bits, 0.0)


def _bits(*columns: Whole) -> float:
    """The joint entropy of the rows as they are, which are the whole language and no sample."""
    counts = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1]
    return float(-counts @ np.log2(counts / counts.sum()) / counts.sum())


def _edit_distances(first: Whole, second: Whole) -> Whole:
    """Levenshtein's distance of each pair of rows, by one row of its table at a time."""
    steps = np.arange(second.shape[1] + 1)[:, None]
    row = np.repeat(steps, len(first), axis=1)
    for symbols in first.T:
        row[1:] = np.minimum(row[1:] + 1, row[:-1] + (symbols != second.T))  # delete, or replace
        row[0] += 1
        row = np.minimum.accumulate(row - steps) + steps  # insert
    return np.asarray(row[-1])


def _checked(objects: Any, messages: Any) -> tuple[Whole, Whole]:
    objects, messages = np.asarray(objects), np.asarray(messages)
    for name, array in (("objects", objects), ("messages", messages)):
        if array.ndim != 2 or not array.size or array.dtype.kind not in "biu":
            raise ValueError(
                f"{name} must be integers in two axes, with a row for each object, "
                f"got {array.dtype} of shape {array.shape}"
            )
    if len(objects) != len(messages):
        raise ValueError(f"got {len(objects)} objects but {len(messages)} messages")
    return objects.astype(np.int64), messages.astype(np.int64)
