"""Differentiable inter-agent learning: a message learns from the errors of those who hear it.

The epoch itself is `CommTrainer.step`.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.config import DIALConfig
from metarl_agents.comm.layout import Indices, Mask, Seats, best
from metarl_agents.comm.network import Network
from metarl_agents.comm.play import Played, explore
from metarl_agents.comm.talk import Talk
from metarl_agents.comm.targets import ReturnScale
from metarl_agents.comm.trainer import CommTrainer


class SoftChannel:
    """The channel in training, which carries a noisy distribution over messages in place of one.

    The env is still played, with the likeliest message. Where it then shows that message one-hot,
    the listener's network is given the distribution instead, and so its gradient reaches the
    speaker. If the env shows another message, the distribution is rotated to match; if it shows
    none, none is heard. So the env's own noise acts on the team as it will after training.
    """

    def __init__(
        self, network: Network, rng: np.random.Generator, epsilon: float, gain: float, noise: float
    ) -> None:
        self._network, self._layout = network, network.layout
        self._rng, self._epsilon, self._gain, self._noise = rng, epsilon, gain, noise
        self._spoken: tuple[Seats, Indices, Tensor] | None = None
        self.logits: list[Tensor] = []
        """Each step's, before gain and noise."""

    def choose(self, seats: Seats, outputs: Tensor) -> tuple[Indices, Indices]:
        """An ε-greedy action, and a message from the paper's discretise/regularise unit."""
        layout, legal = self._layout, seats.actions()
        greedy, chosen = np.zeros((2, len(outputs), 2), np.int64)
        greedy[:, 0] = best(outputs.numpy(force=True)[:, : layout.num_actions], legal)
        chosen[:, 0] = explore(greedy[:, 0], layout.num_actions, legal, self._epsilon, self._rng)
        if not layout.message_size:
            return greedy, chosen

        # Noisy logits of the messages. With bits, their softmax is Π sigmoid(output + noise).
        clean = outputs[:, layout.messages]
        if (standardiser := self._network.standardising) is not None:
            clean = standardiser(clean, seats.agents, seats.step)
        draw = self._rng.gumbel if layout.bits is None else self._rng.normal
        noise = torch.from_numpy(self._noise * draw(size=clean.shape)).to(clean)
        if layout.bits is not None:
            bits = torch.from_numpy(layout.bits).to(clean)
            if layout.config.toggle:  # a positive output pushes a bit away from where it was
                clean = clean * (1 - 2 * layout.heard(self._heard) @ bits.T)
            clean, noise = clean @ bits, noise @ bits
        logits = torch.add(noise, clean, alpha=self._gain)
        if (legal := seats.messages(chosen[:, 0])) is not None:
            logits = logits.masked_fill(torch.from_numpy(~legal).to(logits.device), -torch.inf)

        greedy[:, 1] = best(clean.numpy(force=True), legal)
        chosen[:, 1] = sent = logits.numpy(force=True).argmax(1)
        self._spoken = seats, sent, logits.softmax(1)
        self.logits.append(clean)
        if layout.config.toggle:
            chosen[:, 1] ^= layout.heard(seats.observations).argmax(1)
        return greedy, chosen

    def hear(self, seats: Seats, observations: Tensor) -> tuple[Tensor, Mask | None]:
        self._heard = observations
        if self._spoken is None or self._spoken[0].step != seats.step - 1:
            return observations, None
        layout, (before, sent, soft) = self._layout, self._spoken

        # A link for each row that listens and each row that spoke to it.
        spoke = np.full((max(before.games[-1], seats.games[-1]) + 1, len(layout.agents)), -1)
        spoke[before.games, before.agents] = np.where(before.choosing, np.arange(len(sent)), -1)
        spoke, columns = spoke[seats.games], layout.columns[seats.agents]
        links = ((spoke >= 0) & (columns >= 0) & seats.choosing[:, None]).nonzero()
        listeners, speakers = links[0][:, None], spoke[links][:, None]
        sizes, symbols = layout.message_counts[links[1], None], np.arange(layout.num_messages)

        # What the env shows on each link, and the entry of `soft` that belongs in each place.
        places = listeners * layout.observation_size + columns[links][:, None] + symbols % sizes
        shown = seats.observations.take(places)
        heard = shown.argmax(1)[:, None]
        sources = speakers * layout.num_messages + (symbols + sent[speakers] - heard) % sizes
        used = (symbols < sizes) & (shown.max(1, keepdims=True) > 0.5)

        hard = seats.observations.copy()
        hard.ravel()[places[used & (symbols == heard)]] -= 1
        to, of = torch.from_numpy(np.array([places[used], sources[used]], np.int64)).to(soft.device)
        flat = torch.from_numpy(hard).to(soft.device).flatten()
        flat = flat.index_add(0, to, soft.flatten().index_select(0, of))
        self._heard = flat.view_as(observations)
        return self._heard, np.bincount(links[0], minlength=len(hard)) > 0


class DIALTrainer(CommTrainer):
    Config = DIALConfig
    config: DIALConfig

    def behaviour(self, rng: np.random.Generator) -> SoftChannel:
        config = self.config
        gain = config.message_gain * config.sharpen ** self.schedule.progress(self.iteration)
        epsilon = self.exploration(config.epsilon)
        return SoftChannel(self.network, rng, epsilon, gain, config.channel_noise)

    def loss(self, waves: Sequence[Played], units: ReturnScale) -> Tensor:
        """The squared errors of the actions' Q-values, less a bonus for telling messages."""
        loss, weight = super().loss(waves, units), self.push() * self.config.signalling
        channels = (cast(SoftChannel, wave.behaviour) for wave in waves)
        if weight and (logits := [each for channel in channels for each in channel.logits]):
            return loss - weight * Talk(self.layout, waves).information(torch.cat(logits))
        return loss
