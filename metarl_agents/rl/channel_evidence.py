"""Whether random play bears out a channel: does each message raise its own column?

A noisy channel passes, since the test is of a correlation and not of equality.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl.players import PlayedGames
from metarl_envs.games.channel import Agent, Channel, Indices

_SURE = 4.0
"""Standard deviations that a column which has nothing to do with the message does not reach."""
_ENOUGH = 100
"""Messages through a clear channel without which a declaration is not refused."""


class Sample(NamedTuple):
    """Games of random play."""

    played: PlayedGames
    messages: Indices
    """(games, steps, agents)"""
    sizes: dict[Agent, int]
    """Of each agent's observation."""


class _Link(NamedTuple):
    """What one listener saw after each message of one speaker."""

    listener: Agent
    speaker: Agent
    column: int
    counts: Indices
    """(messages,)"""
    raised: NDArray[np.float64]
    """(messages, columns): the sum of the centred observations after each message."""
    variances: NDArray[np.float64]
    """(columns,)"""

    def strength(self, column: int) -> float:
        """The z-score of the messages' own columns, were they to start at `column`."""
        size = len(self.counts)
        if not 0 <= column <= len(self.variances) - size:
            return 0.0
        spread = math.sqrt(self.counts @ self.variances[column : column + size])
        return float(self.raised.trace(column)) / spread if spread else 0.0

    def is_mixed_up(self) -> bool:
        """Whether some message surely raises another's column more than its own."""
        if self.column + len(self.counts) > len(self.variances):
            return False
        window = slice(self.column, self.column + len(self.counts))
        raised, variances = self.raised[:, window], self.variances[window]
        spread = np.sqrt(self.counts[:, None] * (variances + variances[:, None]))
        return bool((raised - raised.diagonal()[:, None] > 1.5 * _SURE * spread).any())

    def best_column(self) -> int | None:
        """Where the messages surely show, if anywhere. The bar is high, as many are tried."""
        best = self._replace(column=max(range(len(self.variances)), key=self.strength))
        sure = best.strength(best.column) > 1.5 * _SURE and not best.is_mixed_up()
        return best.column if sure else None


def _links(channel: Channel, sample: Sample) -> Iterator[_Link]:
    played, number = sample.played, {agent: i for i, agent in enumerate(sample.sizes)}
    listening = played.playing & channel.on_turn(played.observations)
    speaking = listening & ~played.waiting
    for listener, columns in channel.hears.items():
        after = played.observations[:, 1:, number[listener], : sample.sizes[listener]]
        for speaker, column in columns.items():
            rows = speaking[:, :-1, number[speaker]] & listening[:, 1:, number[listener]]
            sent = sample.messages[:, :-1, number[speaker]][rows]
            size = channel.num_messages[speaker]
            seen: Any = after[rows].astype(np.float64)
            seen -= seen.sum(axis=0) / max(len(seen), 1)
            raised = np.zeros((size, seen.shape[1]))
            np.add.at(raised, sent, seen)
            variances = (seen**2).sum(axis=0) / max(len(seen), 1)
            counts = np.bincount(sent, minlength=size)
            yield _Link(listener, speaker, column, counts, raised, variances)


def is_confirmed(channel: Channel, sample: Sample) -> bool:
    """Whether there is no need to play on."""
    return all(
        link.counts.sum() >= 12 * len(link.counts)
        and link.strength(link.column) > _SURE
        and not link.is_mixed_up()
        for link in _links(channel, sample)
    )


def contradiction(channel: Channel, sample: Sample) -> str:
    """What the play contradicts, or nothing. A speaker who was seldom heard is not held to it."""
    heard = 0
    for link in _links(channel, sample):
        count = int(link.counts.sum())
        heard, clear = heard + count, count * (1 - channel.noise) ** 2
        faint = clear >= _ENOUGH and link.strength(link.column) < min(_SURE, 0.2 * math.sqrt(clear))
        if faint or link.is_mixed_up():
            best = link.best_column()
            elsewhere = best not in (None, link.column)
            return (
                f"in {count:,} random steps, the {len(link.counts)} messages of {link.speaker} did "
                f"not show one-hot from column {link.column} of {link.listener}'s next observation"
                + (
                    f"; they show from column {best}"
                    if elsewhere
                    else "; check num_messages and hears"
                )
            )
    return "" if heard else "in random play, no listener had a turn after a message"


def likeliest_shift(channel: Channel, sample: Sample) -> Channel:
    """`channel` with all its columns moved alike, to where the messages show best."""
    columns = [column for columns in channel.hears.values() for column in columns.values()]
    first = min(columns if channel.turn is None else [*columns, channel.turn])
    width = min(sample.sizes[listener] for listener in channel.hears)
    if channel.turn is None:  # the same steps count wherever the columns lie
        links = list(_links(channel, sample))
        strengths = {
            by: sum(link.strength(link.column + by) for link in links)
            for by in range(-first, width - first)
        }
    else:
        width = min(sample.sizes.values())
        strengths = {
            by: sum(link.strength(link.column) for link in _links(_shifted(channel, by), sample))
            for by in range(-first, width - channel.turn)
        }
    return _shifted(channel, max(strengths, key=strengths.__getitem__, default=0))


def _shifted(channel: Channel, by: int) -> Channel:
    hears = {
        listener: {speaker: column + by for speaker, column in columns.items()}
        for listener, columns in channel.hears.items()
    }
    turn = None if channel.turn is None else channel.turn + by
    return dataclasses.replace(channel, hears=hears, turn=turn)
