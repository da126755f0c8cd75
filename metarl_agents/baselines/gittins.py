"""Gittins indices of a Bernoulli arm with a uniform prior."""

from functools import lru_cache

import numpy as np

from metarl_agents.baselines.gamma import Floats

MAX_PULLS = 2_000
MAX_HORIZON = 1_000

_LOOKAHEAD = 3
"""Effective horizons of learning that the recursion sees beyond the last pull of the table."""
_RATES = (np.sin(np.linspace(0, np.pi / 2, 256)) ** 2).astype(np.float32)
"""Closer together near 0 and 1, where posteriors are narrow."""


@lru_cache(maxsize=64)
def gittins_indices(pulls: int, horizon: float) -> Floats:
    """Indices at [pulls so far, successes] for the discount γ = 1 − 1 / horizon.

    The index is the rate λ of a safe arm at which both are worth the same. With p the posterior
    mean, the gain from trying the unknown arm and retiring to the safe one at the best time is

        gain(n, s) = p − λ + γ [p gain⁺(n + 1, s + 1) + (1 − p) gain⁺(n + 1, s)].

    It falls with λ, so one backward pass on a grid of rates finds the zero for every (n, s).
    """
    discount = np.float32(1 - 1 / horizon)
    depth = pulls + int(_LOOKAHEAD * horizon)
    indices = np.zeros((pulls, pulls), np.float32)
    gain = (_means(depth) - _RATES) * np.float32(horizon)  # no learning past this depth
    for count in reversed(range(depth)):
        np.maximum(gain, 0, out=gain)
        means, lost, won = _means(count), gain[:-1], gain[1:]
        gain = won - lost
        gain *= means
        gain += lost
        gain *= discount
        gain += means - _RATES
        if count < pulls:
            above = (gain <= 0).argmax(axis=1)
            rows = np.arange(count + 1)
            before, after = gain[rows, above - 1], gain[rows, above]
            low, high = _RATES[above - 1], _RATES[above]
            indices[count, rows] = low + (high - low) * before / (before - after)
    indices.flags.writeable = False
    return indices


def _means(count: int) -> Floats:
    return ((np.arange(count + 1)[:, None] + 1) / (count + 2)).astype(np.float32)
