"""The network that all agents of a team share: observation → GRU → link → choices and a value."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.layout import Floats, Indices, Layout, Mask, Turn, best
from metarl_agents.rl.layers import encoder_size
from metarl_agents.teams.config import TeamPPOConfig
from metarl_envs.checks import fits

Send = Callable[[int, Floats, Mask], Floats]
"""Stands between speakers and listeners: (step, messages, speaking) → the messages that arrive."""

_FREQUENCIES = np.pi / 3.0 ** np.arange(1, 7)
"""The step is an input, as sines and cosines."""


class Outputs(NamedTuple):
    """(..., size) each: three sets of logits, the mean of a `Box` action, and the value."""

    actions: Tensor
    messages: Tensor
    gates: Tensor
    controls: Tensor
    values: Tensor


class Choices(NamedTuple):
    """(...) each, but for the `Box` actions, which are (..., size)."""

    actions: Indices
    messages: Indices
    gates: Indices
    controls: Floats


class Policy(nn.Module):
    """`given` holds the user's modules. A `link` makes what each agent hears of all states."""

    gate_choices: ClassVar[int] = 1
    scales: Tensor
    """Multiplies standardised observations, so that hundreds of numbers do not drown a message."""

    def __init__(
        self, layout: Layout, config: TeamPPOConfig, given: nn.ModuleDict, link: nn.Module | None
    ) -> None:
        super().__init__()
        self.layout, self.config, self.given, width = layout, config, given, config.width
        self.control_sizes = np.array([0 if s.choices else s.output_size for s in layout.spaces])
        self.sizes = [layout.num_actions, layout.num_messages, self.gate_choices]
        self.sizes += [int(self.control_sizes.max()), 1]
        size = layout.observation_size
        fits("the network", width * (size + sum(self.sizes) + 8 * width))
        self.standardiser = nn.BatchNorm1d(size, eps=0.03, affine=False)
        scales = np.where(layout.hearing(), 1, (1 + size / 16) ** -0.5)
        self.register_buffer("scales", torch.tensor(scales))
        size = encoder_size(given["encoder"], size) if "encoder" in given else size
        self.embedding = nn.Linear(size, width)
        self.context = nn.Linear(len(layout.agents) + 2 * len(_FREQUENCIES), width, bias=False)
        self.norm, self.cell = nn.LayerNorm(width), nn.GRUCell(width, width)
        self.link = None if config.mute else link
        self.hearing = None if self.link is None else nn.Linear(width, width)
        self.head, self.output = nn.Linear(width, width), nn.Linear(width, sum(self.sizes))
        self.head_norm: nn.Module = nn.Identity()
        self.hidden_size = width if self.link is None else 2 * width

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator, given: dict[str, Tensor] | None) -> None:
        """New weights; the user's modules get the state `given` again."""
        gains: dict[nn.Module, float] = {self.head: 2, self.context: 0.1}
        if "encoder" not in self.given:
            gains[self.embedding] = self.embedding.in_features**0.5 / 4
        users = {*self.given.modules(), *getattr(self, "extras", self.given).modules()}
        for layer in (layer for layer in self.modules() if layer not in users):
            if isinstance(layer, nn.Linear | nn.GRUCell):
                for weight in layer.parameters():
                    scale = gains.get(layer, 1) * weight.shape[-1] ** -0.5 * (weight.ndim > 1)
                    weight.copy_(torch.from_numpy(rng.normal(0, scale, weight.shape)))
            elif isinstance(layer, nn.BatchNorm1d | nn.LayerNorm):
                layer.reset_parameters()
        # Actions start nearly uniform. Messages do not, so that listeners have something to learn.
        columns = self.split(self.output.weight.mul_(0.3).T)
        columns.messages.div_(0.3)
        self.given.load_state_dict(given or {})

    def kinds(self) -> Indices:
        """No two agents are taken to answer alike."""
        return np.arange(len(self.layout.agents), dtype=np.int64)

    def tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self.scales.device)

    def forward(
        self, turn: Turn, memory: Tensor, seen: Tensor | None = None, send: Send | None = None
    ) -> tuple[Tensor, Tensor]:
        """One step: the states (games, agents, width), and the memory (games, agents, hidden_size).

        Only the agents who act are run. `seen` takes the place of the turn's observations.
        """
        at, width = np.flatnonzero(turn.acting), self.config.width
        if not len(at):
            return memory[..., :width], memory
        rows, before = self.tensor(at), memory.flatten(0, 1)
        seen = (self.tensor(turn.observations) if seen is None else seen).flatten(0, 1)
        inputs = self.embed(turn.time, turn.agents.take(at), seen.index_select(0, rows))
        if self.link is not None:  # what was heard in the last step is an input too
            before, heard = before.chunk(2, 1)
            inputs = inputs + heard.index_select(0, rows)
        after = self.cell(inputs, before.index_select(0, rows))
        states = before.index_copy(0, rows, after).view(*turn.acting.shape, width)
        if self.link is None:
            return states, states
        heard = self.listen(turn, states, send)
        return states + heard, torch.cat([states, heard], -1)

    def embed(self, time: int, agents: Indices, seen: Tensor) -> Tensor:
        """(rows, width), from each row's observation, its agent's number and the step."""
        count, clock = len(self.layout.agents), time * _FREQUENCIES
        context = np.zeros((count, self.context.in_features), np.float32)
        context[np.arange(count), self.layout.numbers] = 1
        context[:, count:] = np.concatenate([np.sin(clock), np.cos(clock)])
        if "encoder" in self.given:
            features = self.given["encoder"](seen)
        else:
            features = self.standardiser(seen) * self.scales
        total = self.embedding(features) + self.context(self.tensor(context[agents]))
        embedded: Tensor = self.norm(total).relu()
        return embedded

    def speak(self, turn: Turn, states: Tensor) -> Tensor:
        """The vectors that go into the link."""
        return states * self.tensor(turn.acting)[..., None]

    def listen(self, turn: Turn, states: Tensor, send: Send | None) -> Tensor:
        """What each agent takes from the link. It is called for the games in which someone acts."""
        assert self.link is not None and self.hearing is not None
        games, spoken = self.tensor(np.flatnonzero(turn.acting.any(1))), self.speak(turn, states)
        present, said = self.tensor(turn.acting)[games], spoken.index_select(0, games)
        if send is None:
            heard = self.link(said, present)
        else:  # Each listener keeps its own vector: only what passes between agents is changed.
            others = self.tensor(send(turn.time, spoken.numpy(force=True), turn.acting))[games]
            own = self.tensor(np.eye(present.shape[1], dtype=np.bool_))[..., None]
            each = [self.link(said.where(me, others), present)[:, n] for n, me in enumerate(own)]
            heard = torch.stack(each, 1)
        if getattr(heard, "shape", None) != said.shape:
            raise ValueError(
                f"link(states, present) must give a tensor shaped as states, {tuple(said.shape)}; "
                f"got {getattr(heard, 'shape', heard)!r:.60}"
            )
        heard = self.hearing(heard.where(present[..., None], 0))
        return torch.zeros_like(states).index_copy(0, games, heard)

    def outputs(self, states: Tensor) -> Tensor:
        """(..., size): what `split` takes apart."""
        hidden = self.head_norm(self.head(states.flatten(0, -2))).relu()
        outputs: Tensor = self.output(hidden.view(states.shape))
        return outputs

    def step_outputs(self, turn: Turn, states: Tensor, sureness: float | None = None) -> Tensor:
        """The `outputs` from which one step's choices are made. Training gives a `sureness`."""
        return self.outputs(states)

    def split(self, outputs: Tensor) -> Outputs:
        return Outputs(*outputs.split_with_sizes(self.sizes, -1))

    def choose(self, turn: Turn, outputs: Tensor) -> Choices:
        """The legal choices of the highest logits. With Gumbel noise added, that is a sample."""
        logits, words, gates, controls, _ = (p.numpy(force=True) for p in self.split(outputs))
        actions = best(logits, turn.legal_actions)
        return Choices(
            actions, best(words, turn.legal_messages(actions)), gates.argmax(-1), controls
        )

    def env_actions(self, turn: Turn, choices: Choices) -> Any:
        """In the form of `no_actions`."""
        numbers = self.layout.env_actions(turn, choices.actions, choices.messages)
        if not self.control_sizes.any():
            return numbers
        boxes = self.control_sizes[turn.agents, None] > 0
        return np.where(boxes, choices.controls, numbers[..., None])
