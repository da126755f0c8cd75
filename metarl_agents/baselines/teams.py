"""Scripted teams for the Lewis and digit games: the best with messages, and the best without.

Those of the digit games look each image up in the game's own data, so they never misread one.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.games.digits.rules import ColourDigitRules, MultiStepDigitsRules
from metarl_envs.games.lewis.rules import LewisRules
from metarl_envs.games.protocol import Observations

Whole = NDArray[np.int64]


class _Scripted:
    """A row of memory holds the message heard at each step so far."""

    def __init__(self, rules: Any, silent: bool = False) -> None:
        self.rules, self.channel, self._silent = rules, rules.channel, silent

    def start(self, agent_index: int) -> Whole:
        return np.zeros((1, 0), np.int64)

    def respond(
        self, agent_index: int, memory: Whole, observations: Observations, masks: Any = None
    ) -> tuple[Whole, Whole]:
        heard = np.zeros(len(observations), np.int64)
        for speaker, first in self.channel.hears.get(self.rules.agents[agent_index], {}).items():
            heard = observations[:, first : first + self.channel.num_messages[speaker]].argmax(1)
        memory = np.column_stack([np.broadcast_to(memory, (len(heard), memory.shape[1])), heard])
        seen = self.rules.meanings(agent_index, observations)
        return self._choose(agent_index, seen, memory[:, 1:]), memory

    def _choose(self, agent: int, seen: dict[str, Whole], heard: Whole) -> Whole:
        """`heard` is (rows, steps gone by)."""
        raise NotImplementedError


class Lewis(_Scripted):
    """The cheapest words name the first objects; any other object shares the word of zeros."""

    def __init__(self, rules: LewisRules, silent: bool = False) -> None:
        super().__init__(rules, silent)
        words = list(islice(_paying_words(rules), 1 if silent else rules.num_objects))
        self._objects = {word: index for index, word in enumerate(words)}
        self._words = np.zeros((rules.num_objects, rules.max_steps), np.int64)
        self._words[: len(words), :-1] = words

    def _choose(self, agent: int, seen: dict[str, Whole], heard: Whole) -> Whole:
        if agent == 0:
            return self._words[seen["object"], heard.shape[1]]
        return np.array([self._objects.get(tuple(word), 0) for word in heard.tolist()], np.int64)


def _paying_words(rules: LewisRules) -> Iterator[tuple[int, ...]]:
    """By the number of messages that are not 0, for as long as a word earns more than it costs."""
    for paid in range(rules.length + 1 if rules.num_messages > 1 else 1):
        if paid and paid * rules.cost >= 1 - rules.noise:
            return
        for steps in combinations(range(rules.length), paid):
            for messages in product(range(1, rules.num_messages), repeat=paid):
                sent = dict(zip(steps, messages, strict=True))
                yield tuple(sent.get(step, 0) for step in range(rules.length))


class ColourDigit(_Scripted):
    """Each sends its digit's parity; in silence each bets on the commoner one."""

    rules: ColourDigitRules

    def _choose(self, agent: int, seen: dict[str, Whole], heard: Whole) -> Whole:
        if not heard.shape[1]:
            return self.rules.num_actions * seen["parity"] * (not self._silent)
        commoner = np.bincount(self.rules.digits.labels % 2).argmax()
        return (seen["colour"] + (commoner if self._silent else heard[:, 0])) % 2


class MultiStepDigits(_Scripted):
    """Each sends its digit in binary; in silence each names the commonest."""

    rules: MultiStepDigitsRules

    def _choose(self, agent: int, seen: dict[str, Whole], heard: Whole) -> Whole:
        step, digits = heard.shape[1], self.rules.num_actions
        if self._silent:
            return np.full(len(heard), np.bincount(self.rules.digits.labels).argmax())
        if step < self.rules.max_steps - 1:
            return np.asarray(digits * (seen["digit"] >> step & 1))
        named: Whole = np.minimum(heard @ 2 ** np.arange(step), digits - 1)
        return named


_TEAMS: dict[type, type[_Scripted]] = {
    LewisRules: Lewis,
    ColourDigitRules: ColourDigit,
    MultiStepDigitsRules: MultiStepDigits,
}


def is_scripted(rules: Any) -> bool:
    """Not so for a subclass, whose rules may be others."""
    return type(rules) in _TEAMS


def optimal(rules: Any) -> _Scripted:
    return _TEAMS[type(rules)](rules)


def silent(rules: Any) -> _Scripted:
    return _TEAMS[type(rules)](rules, silent=True)
