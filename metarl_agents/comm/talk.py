"""Two pushes that get speakers talking before anyone listens. Neither reads a reward."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import Indices, Layout
from metarl_agents.comm.play import Played
from metarl_agents.comm.targets import Reals

_MIXER = np.uint64(0x9E3779B97F4A7C55)


def _mixed(first: Any, second: Any) -> Any:
    """A 64-bit hash of two. A collision would only shift a bonus slightly."""
    return (first ^ first >> np.uint64(29)) * _MIXER + second + np.uint64(1)


class Talk:
    """The messages of an epoch: a row for each seat at each step of each wave.

    A row's peers are the rows of the same agent and step in which it has meant to say the same so
    far. A message adds something to those before it only if it tells peers apart.
    """

    def __init__(self, layout: Layout, waves: Sequence[Played]) -> None:
        self._layout, self._waves = layout, waves
        self._steps = steps = [step for wave in waves for step in wave.steps]
        size, keys = len(layout.agents), []
        weights = np.full(layout.observation_size, _MIXER).cumprod()
        for wave in waves:
            said, seen = np.zeros((2, wave.rewards.shape[1], size), np.uint64)
            for seats, _, greedy, *_ in wave.steps:
                at, speaker = seats[1:3], (seats.step * size + seats.agents).astype(np.uint64)
                peers = _mixed(said[at], speaker)
                said[at] = _mixed(peers, greedy[:, 1].astype(np.uint64))
                seen[at] = _mixed(seen[at], seats.observations.view(np.uint32) @ weights)
                keys.append([speaker, peers, _mixed(seen[at], peers)])
        speakers, peers, histories = np.concatenate(keys, axis=1)
        self._speakers = speakers.astype(np.int64)
        self._peers = np.unique(peers, return_inverse=True)[1]
        self._distinct = np.unique(histories, return_index=True)[1]
        agents = np.concatenate([step.seats.agents for step in steps])
        choosing = np.concatenate([step.seats.choosing for step in steps])
        self._sizes = np.where(choosing, layout.message_counts[agents], 1)

    def information(self, logits: Tensor) -> Tensor:
        """What messages tell of their speakers' histories, in nats for each game and agent.

        This is positive signalling (Eccles et al. 2019): H(mean π) − mean H(π), with π the softmax
        of `logits`. It is the mean of that over all a speaker's games and that over peers.
        """
        layout = self._layout
        legal = np.arange(layout.num_messages) < self._sizes[:, None]
        logs = logits.masked_fill(torch.from_numpy(~legal).to(logits.device), -1e4)
        logs = logs.log_softmax(1)
        shares = logs.exp() * torch.from_numpy(self._sizes[:, None] > 1).to(logs)
        total = (shares * logs).sum()
        for groups in (self._speakers, self._peers):
            index = torch.from_numpy(groups.astype(np.int64)).to(shares.device)
            sums = shares.new_zeros(groups.max() + 1, shares.shape[1]).index_add(0, index, shares)
            total = total - (sums * (sums / (sums.sum(1, True) + 1e-9) + 1e-9).log()).sum() / 2
        return total / (layout.config.batch_size * len(layout.agents))

    def crowding(self) -> Reals:
        """log(1 + the peers with other histories that say the same), less that of an even spread.

        Once the softmax is sure of itself, `information` no longer parts two things that share a
        word. This does: the one that is not understood moves to a word that is free.
        """
        steps, size = self._steps, self._layout.num_messages
        greedy = np.concatenate([step.greedy[:, 1] for step in steps])
        chosen = np.concatenate([step.chosen[:, 1] for step in steps])
        peers, first = self._peers, self._distinct
        words = np.sort(peers[first] * size + greedy[first])

        def count(low: Indices, high: Indices) -> Indices:
            return words.searchsorted(high) - words.searchsorted(low)

        same = count(peers * size + chosen, peers * size + chosen + 1) - (chosen == greedy)
        others = count(peers * size, (peers + 1) * size) - 1
        excess = np.log1p(same.clip(0)) - np.log1p(others / self._sizes)
        return np.where(self._sizes > 1, excess, 0.0)

    def rewarded(self, bonus: Reals) -> list[Played]:
        """The waves, with `bonus` (rows,) added to the speakers' own rewards."""
        parts = iter(np.split(bonus, np.cumsum([len(step.chosen) for step in self._steps])))
        return [
            replace(wave, steps=[step._replace(bonus=next(parts)) for step in wave.steps])
            for wave in self._waves
        ]
