"""Alias tables, which sample any categorical distribution in constant time."""

import numpy as np
from numpy.typing import NDArray

COIN_BITS = 30
COIN_SIDES = 2**COIN_BITS
_CHUNK = 2**15  # entries built at a time, to stay in cache


def alias_tables(rows: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.int16]]:
    """Thresholds and shifts for probabilities (rows, outcomes), both flattened.

    With `column` uniform over outcomes and `coin` uniform below `COIN_SIDES`, the outcome is
    `column + (coin >= threshold[row, column]) * shift[row, column]`.
    """
    thresholds, shifts = np.empty(rows.shape, np.int32), np.zeros(rows.shape, np.int16)
    step = max(1, _CHUNK // rows.shape[1])
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        _fill(rows[part], thresholds[part].ravel(), shifts[part].ravel())
    return thresholds.ravel(), shifts.ravel()


def _fill(
    rows: NDArray[np.float64], thresholds: NDArray[np.int32], shifts: NDArray[np.int16]
) -> None:
    """The sweep construction, by prefix sums in place of a loop.

    Light columns are topped up, in order, from the heavy ones, in order. A heavy column that
    gives too much is topped up by the next. In whole numbers each row's deficits equal its
    excesses exactly, so one sweep serves all rows, and a zero probability stays zero.
    """
    full = rows.shape[1] * COIN_SIDES
    excess = np.rint(rows * full).astype(np.int64)
    excess[np.arange(len(rows)), excess.argmax(axis=1)] += full - np.einsum("rc->r", excess)
    excess = excess.ravel()
    thresholds[:] = np.minimum(excess, COIN_SIDES)
    excess -= COIN_SIDES

    light, heavy = (excess < 0).nonzero()[0], (excess > 0).nonzero()[0]
    taken = np.zeros(len(light) + 1, np.int64)  # before each light column, then in all
    np.cumsum(-excess[light], out=taken[1:])
    offered = excess[heavy].cumsum()
    # Both are sorted, so a stable sort merges them in linear time, and ranks each in the other.
    is_offer = np.concatenate([offered, taken]).argsort(kind="stable") < len(heavy)
    served = is_offer.nonzero()[0] - np.arange(len(heavy))  # light columns filled by then
    donors = (~is_offer).nonzero()[0][:-1] - np.arange(len(light))  # heavy ones spent by then
    shifts[light] = heavy[donors] - light
    overdrawn = taken[served] - offered
    thresholds[heavy] = COIN_SIDES - overdrawn
    shifts[heavy[:-1]] = (heavy[1:] - heavy[:-1]) * (overdrawn[:-1] > 0)
