"""The recurrent Q-network of RIAL and DIAL: the paper's C-Net."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.config import DIALConfig
from metarl_agents.comm.layers import GRUCell, Linear, RunningNorm, Standardiser
from metarl_agents.comm.layout import Indices, Layout
from metarl_envs.checks import fits


class Encoder(nn.Module):
    """The default for `encoder=`: an embedding of the observation, plus a one-layer MLP of it."""

    scales: Tensor | None

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        config, size, width = layout.config, layout.observation_size, layout.config.width
        self.embedding, self.layer = Linear(size, width, bias=False), Linear(size, width)
        self.norm = RunningNorm(size) if config.batch_norm else None
        scales = np.where(layout.hearing(), 1, config.observation_scale).astype(np.float32)
        self.register_buffer("scales", torch.from_numpy(scales) if min(scales) < 1 else None, False)

    def forward(self, observations: Tensor) -> Tensor:
        observations = observations if self.scales is None else observations * self.scales
        normalised = observations if self.norm is None else self.norm(observations)
        encoded: Tensor = self.embedding(observations) + self.layer(normalised).relu()
        return encoded


class AgentNetwork(nn.Module):
    """encoder(observation) + embedding(context) → GRU layers → MLP → Q-values and messages."""

    def __init__(self, layout: Layout, encoder: nn.Module | None) -> None:
        super().__init__()
        self.config = config = layout.config
        width = config.width
        self.encoder: nn.Module = Encoder(layout)
        if encoder is not None:
            self.encoder = nn.Sequential(encoder, Linear(_features(encoder, layout), width))
        self.embedding = Linear(layout.context_size, width)
        self.norm = (
            nn.LayerNorm(width, device="cpu", dtype=torch.float32) if config.layer_norm else None
        )
        self.cells = nn.ModuleList(GRUCell(width) for _ in range(config.depth))
        self.head, self.output = Linear(width, width), Linear(width, layout.output_size)
        self.head_norm = RunningNorm(width) if config.batch_norm else None

    def forward(
        self,
        observations: Tensor,
        context: Tensor,
        hidden: Tensor,
        rng: np.random.Generator | None = None,
    ) -> tuple[Tensor, Tensor]:
        """One step: outputs, and the new `hidden` (rows, depth * width). `rng` turns dropout on."""
        values = self.encoder(observations) + self.embedding(context)
        values = values if self.norm is None else self.norm(values)
        depth, dropout, states = self.config.depth, self.config.dropout, []
        before = hidden.chunk(depth, 1) if depth > 1 else (hidden,)
        for cell, state in zip(self.cells, before, strict=True):
            states.append(values := cell(values, state))
            if rng is not None and dropout:
                kept = torch.from_numpy(rng.random(tuple(values.shape)) >= dropout)
                values = values * kept.to(values) / (1 - dropout)
        values = self.head(values)
        values = values if self.head_norm is None else self.head_norm(values)
        return self.output(values.relu()), torch.cat(states, 1) if depth > 1 else states[0]

    def rescale(self, layout: Layout, rng: np.random.Generator) -> None:
        """Give new weights their sizes.

        The embeddings of the steps after the first are zero, so that a protocol hangs on the date
        only if that pays.
        """
        embedding = self.embedding.weight
        if self.norm is not None:
            self.norm.reset_parameters()
            embedding *= (layout.context_size / layout.observation_size) ** 0.5  # as all inputs
            embedding[:, layout.numbers] = 0
            if isinstance(self.encoder, Encoder):
                for first in (embedding, self.encoder.embedding.weight, self.encoder.layer.weight):
                    first /= self.config.observation_scale
            # Large enough that inputs interact at once, as a code of several steps needs.
            for layer, gain in ((self.cells, 3), (self.head, 2.5), (self.output, 0.3)):
                for weight in layer.parameters():
                    weight.mul_(gain)
        else:  # as large as `nn.Embedding`'s
            own = [self.encoder.embedding.weight] if isinstance(self.encoder, Encoder) else []
            for table in (embedding, *own):
                table.copy_(torch.from_numpy(rng.standard_normal(table.shape)))
        embedding[:, layout.later_steps] = 0
        if isinstance(self.config, DIALConfig):
            self.output.weight[layout.messages] *= self.config.message_spread


class Network(nn.Module):
    """A team's networks: one that all agents share, or one each."""

    plain: Tensor
    """Whether these weights come from a plain tryout, which nothing pushes to speak."""

    def __init__(self, layout: Layout, encoder: nn.Module | None = None) -> None:
        super().__init__()
        self.register_buffer("plain", torch.zeros((), dtype=torch.bool, device="cpu"))
        self.layout, config = layout, layout.config
        count = 1 if config.share_parameters else len(layout.agents)
        inputs = 2 * layout.observation_size + layout.context_size + layout.output_size
        fits("the networks", count * config.width * (inputs + 7 * config.depth * config.width))
        encoders = [encoder, *(copy.deepcopy(encoder) for _ in range(count - 1))]
        members = nn.ModuleList(AgentNetwork(layout, each) for each in encoders)
        self.members = cast(Sequence[AgentNetwork], members)
        self.standardiser = None
        if isinstance(config, DIALConfig) and config.standardise and layout.message_size:
            shape = max(config.clock, 1), len(layout.agents), layout.message_size
            self.standardiser = Standardiser(*shape)

    @property
    def standardising(self) -> Standardiser | None:
        return None if self.standardiser is None or self.plain else self.standardiser

    def forward(
        self,
        agents: Indices,
        observations: Tensor,
        context: Tensor,
        hidden: Tensor,
        rng: np.random.Generator | None = None,
    ) -> Sequence[Tensor]:
        """Each row through its agent's network. Unless they share one, `agents` must be sorted."""
        if self.layout.config.share_parameters:
            both: Sequence[Tensor] = next(iter(self.members))(observations, context, hidden, rng)
            return both
        sizes = np.bincount(agents, minlength=len(self.members)).tolist()
        parts = zip(
            *(each.split_with_sizes(sizes) for each in (observations, context, hidden)), strict=True
        )
        results = [
            member(*rows, rng)
            for member, rows, size in zip(self.members, parts, sizes, strict=True)
            if size
        ]
        return [torch.cat(pieces) for pieces in zip(*results, strict=True)]

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator, encoder: Mapping[str, Any] | None) -> None:
        """New weights; a user's encoder gets the state `encoder` again."""
        for module in self.modules():
            if isinstance(module, Linear | GRUCell | RunningNorm | Standardiser):
                module.initialise(rng)
        for member in self.members:
            if isinstance(member.encoder, nn.Sequential) and encoder is not None:
                member.encoder[0].load_state_dict(encoder)
            member.rescale(self.layout, rng)

    def train(self, mode: bool = True) -> Self:
        """Either way, the norms forget the rows that they have seen."""
        for module in self.modules():
            if isinstance(module, RunningNorm | Standardiser):
                module.seen.clear()
        return super().train(mode)

    def track(self, calls: Sequence[Any]) -> None:
        """Move the running moments toward those of `calls`, all that were made since `train()`."""
        if self.standardiser is not None:
            self.standardiser.track(self.layout.config.batch_size / 2)
        if self.layout.config.batch_norm and calls:
            counts = torch.cat([call.rows.bincount() for call in calls]).float()
            owners = np.concatenate([call.agents for call in calls]) % len(self.members)
            for number, member in enumerate(self.members):
                for norm in member.modules():
                    if isinstance(norm, RunningNorm) and norm.seen:
                        norm.track(counts[torch.from_numpy(owners == number)])


def _features(encoder: nn.Module, layout: Layout) -> int:
    """How many numbers a user's encoder gives for an observation."""
    wanted = f"encoder must be an nn.Module from (rows, {layout.observation_size}) to (rows, any)"
    if not isinstance(encoder, nn.Module):
        raise TypeError(f"{wanted}, got {encoder!r}")
    try:
        with torch.no_grad():
            rows = torch.zeros(2, layout.observation_size, dtype=torch.float32, device="cpu")
            found = copy.deepcopy(encoder).cpu().eval()(rows)
    except RuntimeError as error:
        raise ValueError(f"{wanted}, but it raised: {error}") from error
    if not isinstance(found, Tensor) or found.ndim != 2 or len(found) != 2:
        raise ValueError(f"{wanted}, but two rows gave {getattr(found, 'shape', found)!r}")
    return found.shape[1]
