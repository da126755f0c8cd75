"""A counted model of each of a batch of trials, and the values that it implies.

Trials are the last axis of every array, so that each operation runs along contiguous rows. A trial
numbers its states in the order in which it meets them, and the tables grow with it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import fits
from metarl_envs.streams import generator

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_STAY = 0.1
"""Every action counts as having left the state unchanged this many times."""
_BARRED = -1e30
_BY_STATE = ("visits", "totals", "values", "_barred", "_keys", "_successors", "_arrivals")


class Counts:
    """Visits, rewards and successors of each state and action, with two value functions.

    One values the mean rewards, and the other novelty: it is high near what has been tried least.
    """

    def __init__(self, size: int, actions: int, trials: int, discount: float) -> None:
        self.discount, self.trials = discount, np.arange(trials)
        self.known = np.zeros(trials, np.intp)
        """States met in each trial."""
        self.visits = np.zeros((actions, 0, trials), np.float32)
        self.totals = np.zeros_like(self.visits)
        """Sums of rewards, (actions, states, trials) like the visits."""
        self.values = np.zeros((2, 0, trials), np.float32)
        self.mean_values = np.zeros((2, trials), np.float32)
        self.gains = np.zeros(trials, np.float32)
        """The reward a step that the model promises. The values take many sweeps to show it."""
        self._barred = np.zeros_like(self.visits)
        # Each pair lists only the successors that it has had: (slots, actions, states, trials).
        self._successors = np.zeros((0, *self.visits.shape), np.intp)
        self._arrivals = np.zeros(self._successors.shape, np.float32)
        # Of any two visits to one pair: how many there are, and how many led to the same state.
        self._repeats, self._agreements = np.zeros((2, trials), np.float32)
        self._spread = np.ones(trials, np.float32)
        self._keys = np.zeros((0, trials), np.uint64)
        self._hash = generator(0, "states").integers(2**64, size=size, dtype=np.uint64)

    def states(self, observations: Floats) -> Indices:
        """Each trial's number for its observation. Equal observations are one state."""
        bits = (observations + np.float32(0)).view(np.uint32)  # −0 + 0 is 0
        keys = (bits ^ (bits >> 16)) @ self._hash | np.uint64(1)  # 0 marks a free place
        same = self._keys == keys
        new = ~same.any(axis=0)
        if new.any():
            if self.known[new].max() == len(self._keys):
                self._grow(states=1)
            self._keys[self.known[new], new] = keys[new]
            self.values[:, self.known[new], new] = self.mean_values[:, new]
            self.known += new
            same = self._keys == keys
        numbers: Indices = same.argmax(axis=0)
        return numbers

    def bar(self, states: Indices, legal: NDArray[np.bool_]) -> None:
        """Plan in `states` with only the actions that are `legal`, (actions, trials)."""
        self._barred[:, states, self.trials] = _BARRED * (~legal & legal.any(axis=0))

    def add(self, states: Indices, actions: Indices, rewards: Floats) -> None:
        self.visits[actions, states, self.trials] += 1
        self.totals[actions, states, self.trials] += rewards

    def link(
        self, states: Indices, actions: Indices, successors: Indices, real: NDArray[np.bool_]
    ) -> None:
        """Count a move where it is `real`. A visit with no move is an end, and is worth 0."""
        pair = (actions, states, self.trials)
        cells = successors * len(self.trials) + self.trials
        while True:
            arrivals = self._arrivals[:, *pair]
            fitting = (self._successors[:, *pair] == cells) | (arrivals == 0)
            if fitting.any(axis=0).all():
                break
            self._grow(slots=1)
        slot = (fitting.argmax(axis=0), *pair)
        self._repeats += real * arrivals.sum(axis=0)
        self._agreements += real * self._arrivals[slot]
        self._successors[slot] = cells
        self._arrivals[slot] += real
        # Two draws from a Dirichlet of weight k on S states agree at a rate (1 + k/S)/(1 + k).
        rate, chance = (self._agreements + 0.5) / (self._repeats + 1), 1 / self.known
        self._spread[:] = np.minimum((1 - rate) / np.maximum(rate - chance, 1e-6), self.known)

    def estimates(self, states: Indices | None = None) -> tuple[Floats, Floats]:
        """Rewards and discounted next values, each (2, actions, trials); for None, in all states.

        reward = Σ rewards / (visits + 1), which leans to the 0 of random play
        next = γ (Σ V(arrivals) + k mean(V) + 0.1 V(here)) / (visits + k + 0.1)

        k is the weight of a Dirichlet prior, fitted to how often the trial's moves have repeated.
        """
        at: Any = (..., slice(None), slice(None)) if states is None else (..., states, self.trials)
        visits = self.visits[at]
        weights = 1 / (1 + visits)
        novelty = weights * weights / np.sqrt(1 + visits.sum(axis=0))
        rewards = np.array([self.totals[at] * weights, novelty])
        if not self.discount:
            return rewards, np.zeros_like(rewards)
        reached = self.values.reshape(2, -1).take(self._successors[at], axis=1)
        later = np.einsum("vk...,k...->v...", reached, self._arrivals[at])
        elsewhere = _STAY * self.values + (self._spread * self.mean_values)[:, None]
        later += elsewhere[:, None][at]
        later *= self.discount / (visits + (self._spread + _STAY))
        return rewards, later

    def sweep(self) -> None:
        """One step of value iteration, from the values of the last."""
        rewards, later = self.estimates()
        later += rewards
        later += self._barred
        self.values = later.max(axis=1) * (self._keys != 0)
        means = self.values.sum(axis=1) / self.known.astype(np.float32)
        self.gains, self.mean_values = means[0] - self.discount * self.mean_values[0], means

    def forget(self, trials: NDArray[np.bool_]) -> None:
        others = (self.known, self.mean_values, self.gains, self._repeats, self._agreements)
        for table in (*(getattr(self, name) for name in _BY_STATE), *others):
            table[..., trials] = 0
        self._spread[trials] = 1

    def _grow(self, states: int = 0, slots: int = 0) -> None:
        growth = (slots, 0, states, 0)
        fits(
            "RL3's counts", int(np.add(self._successors.shape, growth).clip(1).prod(dtype=np.int64))
        )
        for name in _BY_STATE:
            old = getattr(self, name)
            new = np.zeros(np.add(old.shape, growth[-old.ndim :]), old.dtype)
            new[tuple(map(slice, old.shape))] = old
            setattr(self, name, new)
