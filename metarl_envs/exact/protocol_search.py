"""Search for a good switch-riddle protocol: prisoners take turns at exact best responses.

Plain turn-taking soon sticks where no prisoner can do better alone. So the choice of messages is
noisy at first and then less so, and the best of several restarts is kept. The result is a lower
bound on the best protocol; it is proved optimal only where it meets the oracle's value.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from metarl_envs.checks import real, whole
from metarl_envs.exact.best_response import Protocols, best_response
from metarl_envs.games.switch.rules import SwitchRules
from metarl_envs.games.switch.values import oracle_value
from metarl_envs.streams import generator

MAX_PATHS = 2**23
"""Ways that a game can reach its last day, over visitors and one prisoner's messages."""
MAX_MESSAGE_BITS = 4


@dataclass(frozen=True)
class TableProtocol:
    """A `Strategy` that looks each action up by the prisoner's history (see `best_response`)."""

    rules: SwitchRules
    actions: Protocols
    """(prisoners, histories)"""

    def start(self, prisoner: int) -> NDArray[np.int64]:
        """A row of memory is the history so far, and the place value of today's digit."""
        whole("a prisoner of this protocol", prisoner, 0, self.rules.num_agents - 1)
        return np.array([[0, 1]], np.int64)

    def respond(
        self, prisoner: int, memory: NDArray[np.int64], observations: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        base = self.rules.num_messages + 1
        if (memory[:, 1] >= self.actions.shape[1]).any():
            raise ValueError(f"this protocol is for {self.rules.days} days, got a longer game")
        sight = (observations[:, 1:base] @ np.arange(1, base)).astype(np.int64)
        history = memory[:, 0] + sight * memory[:, 1]
        actions = self.actions[prisoner].take(history) * (sight > 0)
        return actions.astype(np.int64), np.stack([history, memory[:, 1] * base], axis=1)


def search_protocol(
    rules: SwitchRules,
    seed: int = 0,
    restarts: int = 32,
    rounds: int = 16,
    noise: float = 4.0,
    progress: Callable[[Fraction], object] = lambda value: None,
) -> tuple[TableProtocol, Fraction]:
    """The best protocol found, and its exact expected reward.

    In each of `rounds` rounds every prisoner responds once, while the noise falls from `noise`
    to 0. Then they go on without noise until a whole round gains nothing. `progress` is told the
    value that each restart ends with.
    """
    restarts, rounds = whole("restarts", restarts, 1), whole("rounds", rounds, 0)
    noise = real("noise", noise, 0)
    _check_size(rules)
    sequences = rules.num_agents**rules.days
    best: tuple[TableProtocol, Fraction] | None = None
    for restart in range(restarts):
        total, actions = _anneal(rules, generator(seed, restart, "protocol search"), rounds, noise)
        value = Fraction(total, sequences)
        progress(value)
        if best is None or value > best[1]:
            best = TableProtocol(rules, actions), value
        if value == oracle_value(rules):
            break
    assert best is not None
    return best


def can_search(rules: SwitchRules) -> bool:
    """Whether this riddle is within the search's limits."""
    try:
        _check_size(rules)
    except ValueError:
        return False
    return True


def _check_size(rules: SwitchRules) -> None:
    if rules.noise or rules.cost:
        raise ValueError(f"the search is for a switch without noise and cost, got {rules}")
    whole("message_bits of a protocol search", rules.message_bits, 0, MAX_MESSAGE_BITS)
    branches = rules.num_agents - 1 + rules.num_messages
    if branches ** (rules.days - 1) > MAX_PATHS:
        raise ValueError(
            f"a protocol search for {rules.num_agents} prisoners over {rules.days} days would list "
            f"{branches}^{rules.days - 1} paths; the limit is {MAX_PATHS:,}, so lower max_cycles"
        )


def _anneal(
    rules: SwitchRules, rng: np.random.Generator, rounds: int, noise: float
) -> tuple[int, Protocols]:
    base = rules.num_messages + 1
    # Start from random messages, and telling on the last day.
    protocols = 2 * rng.integers(
        base - 1, size=(rules.num_agents, base**rules.days), dtype=np.uint8
    )
    protocols[:, base ** (rules.days - 1) :] = 1

    def play_round(level: float = 0.0, needs_signal: bool = False) -> int:
        for prisoner in range(rules.num_agents):
            total = best_response(protocols, prisoner, rules, rng, level, needs_signal)
        return total

    # A listener who tells whatever the switch shows leaves the others no reason to signal. So
    # telling needs a signal at first, for a number of rounds that varies between restarts.
    strict_rounds = rng.integers(rounds + 1)
    for number in range(rounds):
        play_round(noise * (1 - number / rounds), bool(number < strict_rounds))
    total = play_round()
    while (improved := play_round()) > total:
        total = improved
    return total, protocols
