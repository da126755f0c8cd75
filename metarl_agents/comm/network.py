"""The recurrent Q-network of RIAL and DIAL: the paper's C-Net."""

import copy
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.config import DIALConfig, QConfig
from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices, Layout, Turn, best
from metarl_agents.comm.norms import Standardiser
from metarl_agents.rl.layers import encoder_size
from metarl_envs.checks import fits


class Outputs(NamedTuple):
    actions: Tensor
    """(..., actions): Q-values."""
    messages: Tensor
    """(..., messages): RIAL's Q-values, or DIAL's logits."""


def _batch_norm(config: QConfig, size: int) -> nn.Module:
    """The large floor keeps an input that was constant so far from being blown up."""
    return nn.BatchNorm1d(size, eps=1e-2) if config.batch_norm else nn.Identity()


class Encoder(nn.Module):
    """The default for `encoder=`: an embedding of the observation, plus a one-layer MLP of it."""

    def __init__(self, config: QConfig, size: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(size, config.width, bias=False)
        self.norm, self.layer = _batch_norm(config, size), nn.Linear(size, config.width)

    def forward(self, observations: Tensor) -> Tensor:
        encoded: Tensor = self.embedding(observations) + self.layer(self.norm(observations)).relu()
        return encoded


class AgentNetwork(nn.Module):
    """encoder(observation) + embedding(context) → GRU layers → MLP → Q-values and messages."""

    def __init__(self, config: QConfig, encoder: nn.Module, context: int, outputs: int) -> None:
        super().__init__()
        width = config.width
        self.encoder, self.embedding = encoder, nn.Linear(context, width)
        self.norm = nn.LayerNorm(width) if config.layer_norm else nn.Identity()
        self.cells = nn.ModuleList(nn.GRUCell(width, width) for _ in range(config.depth))
        self.head, self.head_norm = nn.Linear(width, width), _batch_norm(config, width)
        self.output = nn.Linear(width, outputs)

    def forward(self, seen: Tensor, context: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        values, states = self.norm(self.encoder(seen) + self.embedding(context)), []
        before = hidden.chunk(len(self.cells), 1) if len(self.cells) > 1 else [hidden]
        for cell, state in zip(self.cells, before, strict=True):
            states.append(values := cell(values, state))
        outputs = self.output(self.head_norm(self.head(values)).relu())
        return outputs, torch.cat(states, 1) if len(states) > 1 else values


class Network(nn.Module):
    """A team's networks: one that all agents share, or one each.

    The context is one-hot the agent's number, the step, and the agent's previous choices.
    """

    scales: Tensor
    """Multiplies observations. Hundreds of numbers would drown a message, and learn too fast."""
    later_steps: Tensor
    """The clock's input after the first step. Its weights start at zero, so where it is faint, a
    protocol comes to hang on the date only if that pays."""
    bits: Tensor | None
    """(bits, messages), if the network has an output for each bit of a message."""

    def __init__(self, layout: Layout, config: QConfig, encoder: nn.Module | None) -> None:
        super().__init__()
        self.layout, self.config, self.hidden_size = layout, config, config.depth * config.width
        dial, agents, size = isinstance(config, DIALConfig), len(layout.agents), layout.num_messages
        bits = None
        if isinstance(config, DIALConfig) and config.unit != "gumbel":
            size = (size - 1).bit_length()
            bits = torch.arange(layout.num_messages) >> torch.arange(size)[:, None] & 1
        self.register_buffer("bits", None if bits is None else bits.float(), persistent=False)
        self.register_buffer("later_steps", torch.ones(()))
        self.standardiser = None
        if dial and config.signalling and layout.num_messages > 1:
            self.standardiser = Standardiser(max(config.clock, 1), agents, size)

        recalled = (
            [layout.num_actions + 1, 0 if dial else size + 1] if config.previous_action else [0, 0]
        )
        self._starts = np.cumsum([agents, config.clock, *recalled]).tolist()
        seen, context, outputs = (
            layout.observation_size,
            self._starts[-1],
            layout.num_actions + size,
        )
        count = 1 if config.share_parameters else agents
        fits(
            "the networks",
            count * config.width * (2 * seen + context + outputs + 7 * self.hidden_size),
        )
        self._scale = (1 + seen / 16) ** -0.5 if config.layer_norm and encoder is None else 1.0
        self.register_buffer("scales", torch.tensor(np.where(layout.hearing(), 1, self._scale)))

        def reader(number: int) -> nn.Module:
            if encoder is None:
                return Encoder(config, seen)
            linear = nn.Linear(encoder_size(encoder, seen), config.width)
            return nn.Sequential(copy.deepcopy(encoder) if number else encoder, linear)

        members = (AgentNetwork(config, reader(n), context, outputs) for n in range(count))
        self.members = cast(list[AgentNetwork], nn.ModuleList(members))

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator, encoder: dict[str, Tensor] | None) -> None:
        """New weights; a user's encoder gets the state `encoder` again."""
        agents, clock_end, *_, context = self._starts
        for member in self.members:
            for layer in member.modules():
                if isinstance(layer, nn.Linear | nn.GRUCell):
                    for weight in layer.parameters():
                        bound = weight.shape[-1] ** -0.5 if weight.ndim > 1 else 0
                        weight.copy_(torch.from_numpy(rng.uniform(-bound, bound, weight.shape)))
                elif isinstance(layer, nn.BatchNorm1d | nn.LayerNorm):
                    layer.reset_parameters()
            embedding, own = member.embedding.weight, []
            if isinstance(member.encoder, Encoder):
                own = [member.encoder.embedding.weight, member.encoder.layer.weight]
            elif isinstance(member.encoder, nn.Sequential) and encoder is not None:
                member.encoder[0].load_state_dict(encoder)
            if self.config.layer_norm:
                embedding *= (context / self.layout.observation_size) ** 0.5  # as all inputs
                embedding[:, :agents] = 0
                for first in (embedding, *own):
                    first.div_(self._scale)
                # Large enough that inputs interact at once, as a code of several steps needs.
                for layer, gain in ((member.cells, 3), (member.head, 2.5), (member.output, 0.3)):
                    for weight in layer.parameters():
                        weight.mul_(gain)
            else:  # as large as `nn.Embedding`'s
                for first in (embedding, *own[:1]):
                    first.copy_(torch.from_numpy(rng.standard_normal(first.shape)))
            embedding[:, agents + 1 : clock_end] = 0
        if self.standardiser is not None:
            self.standardiser.moments.zero_()[:, 1] = 1

    def context(self, time: int, agents: Indices, previous: Indices) -> Floats:
        """(rows, size)"""
        clock_at, action_at, message_at, size = self._starts
        context, rows = np.zeros((len(agents), size), np.float32), np.arange(len(agents))
        context[rows, self.layout.numbers[agents]] = 1
        if action_at > clock_at:
            step = min(time, self.config.clock - 1)
            context[:, clock_at + step] = self.later_steps.item() if step else 1
        if message_at > action_at:
            context[rows, action_at - NOTHING_YET + previous[:, 0]] = 1
        if size > message_at:
            context[rows, message_at - NOTHING_YET + previous[:, 1]] = 1
        return context

    def kinds(self) -> Indices:
        """For each agent, the first that gives the same answers after the same histories."""
        layout = self.layout
        alike = len({*zip(layout.action_counts, layout.message_counts, strict=True)}) == 1
        alike &= len(self.members) == 1 and self.standardiser is None
        return layout.numbers if alike else np.arange(len(layout.agents), dtype=np.int64)

    def forward(
        self, agents: Indices, observations: Tensor, context: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One step of each row's agent: its outputs, and its new `hidden`."""
        inputs = observations * self.scales, context, hidden
        if len(self.members) == 1:
            return cast(tuple[Tensor, Tensor], next(iter(self.members))(*inputs))
        order = torch.from_numpy(agents.argsort(kind="stable")).to(hidden.device)
        sizes = np.bincount(agents, minlength=len(self.members)).tolist()
        parts = (part.index_select(0, order).split_with_sizes(sizes) for part in inputs)
        answers = [
            own(*rows) for own, *rows in zip(self.members, *parts, strict=True) if len(rows[0])
        ]
        outputs, after = (
            torch.cat(p).index_select(0, order.argsort()) for p in zip(*answers, strict=True)
        )
        return outputs, after

    def split(self, outputs: Tensor, turn: Turn, standardise: bool = False) -> Outputs:
        """`standardise` goes by the moments of the turn's own games, not by the running ones."""
        sizes = self.layout.num_actions, outputs.shape[-1] - self.layout.num_actions
        actions, messages = outputs.split_with_sizes(sizes, -1)
        if self.standardiser is not None:
            speaking = torch.from_numpy(turn.speaking).to(outputs) if standardise else None
            agents = slice(None) if outputs.ndim == 3 else turn.agents
            messages = self.standardiser(messages, turn.time, agents, speaking)
        return Outputs(actions, messages if self.bits is None else messages @ self.bits)

    def greedy(self, outputs: Tensor, turn: Turn) -> tuple[Indices, Indices]:
        """The best action, and the likeliest whole message."""
        values, logits = (part.numpy(force=True) for part in self.split(outputs, turn))
        actions = best(values, turn.legal_actions)
        return actions, best(logits, turn.legal_messages(actions))
