"""Alias tables, which sample any categorical distribution in constant time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

COIN_BITS = 30
COIN_SIDES = 2**COIN_BITS
_CHUNK = 2**16  # entries built at a time, to stay in cache


def columns_and_coins(rng: Any, outcomes: int, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The draws that `alias_tables` turns into outcomes."""
    uniform = rng.random(shape)
    if uniform.dtype != np.float64:  # JAX's 32 bits are too few to serve as both
        return rng.integers(outcomes, size=shape), rng.integers(COIN_SIDES, size=shape)
    ticket = (uniform * (outcomes * COIN_SIDES)).astype(np.int64)
    return ticket >> COIN_BITS, (ticket & (COIN_SIDES - 1)).astype(np.int32)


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
    outcomes = rows.shape[1]
    masses = np.multiply(rows, float(outcomes * COIN_SIDES), order="C")
    np.rint(masses, out=masses)
    largest = masses.argmax(axis=1) + np.arange(0, masses.size, outcomes)  # takes up the rounding
    masses.ravel()[largest] += outcomes * COIN_SIDES - masses @ np.ones(outcomes)
    excess = masses.astype(np.int64).ravel()
    thresholds[:] = np.minimum(excess, COIN_SIDES)
    excess -= COIN_SIDES

    light, heavy = (excess < 0).nonzero()[0], (excess > 0).nonzero()[0]
    # Running totals: of the heavy columns' offers, then 0 and of what the light ones take.
    totals = np.zeros(len(heavy) + 1 + len(light), np.int64)
    offered, taken = totals[: len(heavy)], totals[len(heavy) :]
    excess.take(heavy).cumsum(out=offered)
    np.negative(excess.take(light)).cumsum(out=taken[1:])
    # Both are sorted, so a stable sort merges them in linear time, and ranks each in the other.
    is_offer = totals.argsort(kind="stable") < len(heavy)
    served = is_offer.nonzero()[0] - np.arange(len(heavy))  # light columns filled by then
    donors = (~is_offer).nonzero()[0][:-1] - np.arange(len(light))  # heavy ones spent by then
    shifts[light] = (heavy.take(donors) - light).astype(np.int16)
    overdrawn = taken.take(served) - offered
    thresholds[heavy] = (COIN_SIDES - overdrawn).astype(np.int32)
    shifts[heavy[:-1]] = ((heavy[1:] - heavy[:-1]) * (overdrawn[:-1] > 0)).astype(np.int16)
