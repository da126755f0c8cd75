"""Two auxiliary terms that get speakers talking before anyone listens. Neither reads a reward."""

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.batch import Batch
from metarl_agents.comm.layout import Indices, best
from metarl_envs.streams import generator

_SALTS = generator(0, "hashes").integers(2**62, size=2**16) | 1
"""For sums that hash sequences. A collision would only shift a bonus slightly."""


class Messages:
    """An epoch's messages: a row for each step of each game at which an agent speaks.

    A row's peers are the rows of the same agent and step in which it has meant to say the same so
    far. A message adds something to those before it only if it tells peers apart.
    """

    def __init__(self, batch: Batch) -> None:
        self._batch, self._speaking = batch, batch.speaking.numpy(force=True)
        steps, _, agents = self._speaking.shape
        self._rows = torch.from_numpy(np.flatnonzero(self._speaking)).to(batch.speaking.device)
        self._legal = self._spoken(batch.legal_messages)
        meant = best(
            batch.outputs.messages.numpy(force=True), batch.legal_messages.numpy(force=True)
        )
        self._meant, self._salts = meant[self._speaking], np.resize(_SALTS[:steps], (steps, 1, 1))
        said = (meant + 1) * self._speaking * self._salts
        speakers = np.arange(steps * agents).reshape(steps, 1, agents) + 0 * said
        self._speakers = speakers[self._speaking]
        self._peers = np.unique((said.cumsum(0) - said + speakers)[self._speaking], False, True)[1]

    def _spoken(self, values: Tensor) -> Tensor:
        return values.flatten(0, 2).index_select(0, self._rows)

    def information(self, logits: Tensor) -> Tensor:
        """What messages tell of their speakers' histories, in nats for each game and agent.

        This is positive signalling (Eccles et al. 2019): H(mean π) − mean H(π), with π the softmax
        of `logits`. It is the mean of that over all a speaker's games and that over peers.
        """
        logs = self._spoken(logits).where(self._legal, -1e4).log_softmax(1)
        total = ((shares := logs.exp()) * logs).sum()
        for groups in (self._speakers, self._peers):
            index = torch.from_numpy(groups.astype(np.int64)).to(shares.device)
            sums = shares.new_zeros(groups.max(initial=0) + 1, shares.shape[1]).index_add(
                0, index, shares
            )
            total = total - (sums * (sums / (sums.sum(1, True) + 1e-9) + 1e-9).log()).sum() / 2
        return total / logits.shape[1:3].numel()

    def crowding(self) -> Tensor:
        """log(1 + the peers with other histories that say the same), less that of an even spread.

        Once the softmax is sure of itself, `information` no longer parts two things that share a
        word. This does: the one that is not understood moves to a word that is free.
        """
        batch, peers, size = self._batch, self._peers, self._legal.shape[1]
        seen = batch.joined("observations").numpy(force=True).view(np.int32)
        hashes = seen @ np.resize(_SALTS[::-1][: seen.shape[-1]], seen.shape[-1]) * self._salts
        histories = (hashes * batch.acting.numpy(force=True)).cumsum(0)[self._speaking] + peers
        distinct = np.unique(histories, return_index=True)[1]
        words = np.sort((peers * size + self._meant)[distinct])

        def count(low: Indices, span: int) -> Indices:
            return words.searchsorted(low + span) - words.searchsorted(low)

        sent = batch.messages.numpy(force=True)[self._speaking]
        same, others = (
            count(peers * size + sent, 1) - (sent == self._meant),
            count(peers * size, size) - 1,
        )
        excess = np.zeros(self._speaking.shape, np.float32)
        excess[self._speaking] = np.log1p(same.clip(0)) - np.log1p(
            others / self._legal.sum(1).numpy(force=True)
        )
        return torch.from_numpy(excess).to(batch.speaking.device)
