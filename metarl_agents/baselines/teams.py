"""Scripted teams for our games: the best with messages, a silent one, and one that sees all.

Those of the digit games look each image up in the game's own data, so they never misread one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_agents.baselines.grid_teams import Searching, direct_traffic, head_for_prey
from metarl_envs.games.attributes import AttributesRules
from metarl_envs.games.digits.rules import ColourDigitRules, MultiStepDigitsRules
from metarl_envs.games.junction.rules import GO, JunctionRules
from metarl_envs.games.levers import LeversRules
from metarl_envs.games.lewis.rules import LewisRules
from metarl_envs.games.predator_prey import PredatorPreyRules
from metarl_envs.games.protocol import Observations
from metarl_envs.games.tiny_hanabi import CARDS, TinyHanabiRules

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


class Attributes(_Scripted):
    """The sender spells the combination's number; in silence the commonest values are named."""

    rules: AttributesRules

    def _choose(self, agent: int, seen: dict[str, Whole], heard: Whole) -> Whole:
        rules, step = self.rules, heard.shape[1]
        shape, asked = (rules.values,) * rules.attributes, step - rules.length
        if (agent == 1) != (asked >= 0) or (self._silent and agent == 0):
            return np.zeros(len(heard), np.int64)
        if self._silent:
            return np.full(len(heard), np.bincount(rules.objects[:, asked]).argmax())
        count = rules.values**rules.attributes
        units = [min(rules.num_messages**place, count) for place in range(rules.length)]
        if agent == 0:
            numbers = np.ravel_multi_index(tuple(seen.values()), shape)
            return np.asarray(numbers // units[step] % rules.num_messages)
        return np.asarray(np.unravel_index(heard[:, : rules.length] @ units % count, shape)[asked])


@dataclass(frozen=True)
class _Reacting:
    """A team without memory: `choose(rules, observations)` gives any member's actions."""

    choose: Callable[[Any, Observations], Any]
    rules: Any

    def start(self, agent_index: int) -> Whole:
        return np.zeros(1, np.int64)

    def respond(
        self, agent_index: int, memory: Whole, observations: Observations, masks: Any = None
    ) -> tuple[Whole, Whole]:
        return np.full(len(observations), self.choose(self.rules, observations)), memory


@dataclass(frozen=True)
class _AllSeeing:
    """A joint team: `choose(rules, states)` gives all the actions, (games, agents)."""

    choose: Callable[[Any, Observations], Whole]
    rules: Any

    needs_state = True

    def begin(self, games: Any, count: int) -> Callable[[Any], Whole]:
        return lambda step: self.choose(self.rules, step.state)


def _always_go(rules: JunctionRules, seen: Observations) -> int:
    return GO


def _own_lever(rules: LeversRules, seen: Observations) -> Whole:
    return np.asarray(seen.argmax(axis=1) % rules.num_agents)


def _lever_of_rank(rules: LeversRules, states: Observations) -> Whole:
    numbers = states.reshape(len(states), rules.num_agents, -1).argmax(axis=2)
    return np.asarray(numbers.argsort(axis=1).argsort(axis=1))


def _read_attributes(rules: AttributesRules, states: Observations) -> Whole:
    asked = np.maximum(states[:, -rules.max_steps :].argmax(axis=1) - rules.length, 0)
    values = np.column_stack(list(rules.meanings(0, states).values()))
    return np.column_stack([0 * asked, values[np.arange(len(states)), asked]])


def _play_safe(rules: TinyHanabiRules, seen: Observations) -> int:
    return 1


def _hint(rules: TinyHanabiRules, seen: Observations) -> Whole:
    """The first player shows card 0 by action 2. The second plays 2 if their cards differ."""
    holds_zero, hints = seen[:, 0], seen[:, CARDS:]
    return 2 * np.where(hints.any(axis=1), holds_zero != hints[:, 2], holds_zero).astype(np.int64)


def _read_cards(rules: TinyHanabiRules, states: Observations) -> Whole:
    first, second = states.reshape(len(states), 2, -1)[..., 0].T
    return 2 * np.column_stack([0 * first, first != second]).astype(np.int64)


class _Teams(NamedTuple):
    """Each makes a team from a game's rules."""

    silent: Callable[[Any], Any]
    optimal: Callable[[Any], Any] | None = None
    all_seeing: Callable[[Any], Any] | None = None


def _talking(team: type[_Scripted], all_seeing: Callable[[Any], Any] | None = None) -> _Teams:
    return _Teams(partial(team, silent=True), team, all_seeing)


_TEAMS: dict[type, _Teams] = {
    LewisRules: _talking(Lewis),
    ColourDigitRules: _talking(ColourDigit),
    MultiStepDigitsRules: _talking(MultiStepDigits),
    AttributesRules: _talking(Attributes, partial(_AllSeeing, _read_attributes)),
    TinyHanabiRules: _Teams(
        partial(_Reacting, _play_safe), partial(_Reacting, _hint), partial(_AllSeeing, _read_cards)
    ),
    LeversRules: _Teams(partial(_Reacting, _own_lever), None, partial(_AllSeeing, _lever_of_rank)),
    JunctionRules: _Teams(
        partial(_Reacting, _always_go), None, partial(_AllSeeing, direct_traffic)
    ),
    PredatorPreyRules: _Teams(Searching, None, partial(_AllSeeing, head_for_prey)),
}


def has_team(kind: str, rules: Any) -> bool:
    """Never for a subclass, whose rules may be others."""
    return getattr(_TEAMS.get(type(rules)), kind, None) is not None


def _team(kind: str, rules: Any) -> Any:
    return getattr(_TEAMS[type(rules)], kind)(rules)


silent, optimal, all_seeing = (partial(_team, kind) for kind in _Teams._fields)
