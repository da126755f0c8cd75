"""What the policies share: the way they are called, and a memory that can be replaced."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.memory.config import RL2Config
from metarl_agents.rl.layers import Linear, encoder_size
from metarl_agents.rl.spaces import Spaces


class Policy(nn.Module):
    """`forward(inputs, memory, cleared)` gives the outputs, the states and the next `memory`.

    Tensors are (steps, trials, …). A `memory` of None is empty, and `cleared` empties it before
    the steps where it is True. Outputs are logits, or means beside `log_std`.
    """

    memory: nn.Module | None
    encoder: nn.Module | None
    log_std: Tensor | None
    inverse_temperature: Tensor
    """It grows as training ends, since PPO is slow to give up noise."""
    state_size: int

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("inverse_temperature", torch.ones((), dtype=torch.float32))

    @torch.no_grad()
    def set_inverse_temperature(self, value: float) -> None:
        """It multiplies logits. A Box's deviation is divided instead, and learned on from there."""
        if self.log_std is not None:
            self.log_std -= (value / self.inverse_temperature).log()
        self.inverse_temperature.fill_(value)

    def exploration(self) -> tuple[Tensor | None, Sequence[float]]:
        """The parameter that says how much it explores, and values to try, from the most down."""
        # Sparse rewards are only found with much noise, which a robot pays for and falls over from.
        return self.log_std, np.log([1.0, 0.5]).tolist()

    def values(self, inputs: tuple[Tensor, ...], outputs: Tensor, states: Tensor) -> Tensor:
        """The critic. It is apart from `forward` so that acting does not pay for it."""
        raise NotImplementedError

    def features(self, inputs: tuple[Tensor, ...], states: Tensor) -> Tensor:
        """What an extra loss reads, (steps, trials, state_size)."""
        return states


class StepPolicy(Policy):
    """The two ends of a network on `LastStep`'s inputs: a user's encoder, and linear heads."""

    def __init__(
        self, spaces: Spaces, state_size: int, rng: np.random.Generator, encoder: nn.Module | None
    ) -> None:
        super().__init__()
        self.state_size, self.seen_size, self.encoder = state_size, spaces.input_size, None
        if encoder is not None:
            self.seen_size = encoder_size(encoder, spaces.input_size)
            self.encoder = without_noise(encoder)
        self.step_size = self.seen_size * (1 if spaces.choices else 2) + 2 * spaces.output_size + 4
        self.actor = Linear(state_size, spaces.output_size, rng, gain=0.01)
        self.critic = Linear(state_size, 1, rng, gain=0.01)
        start = torch.zeros(spaces.output_size, dtype=torch.float32)
        self.log_std = None if spaces.choices else nn.Parameter(start)

    def first_layer(self, inputs: int, width: int, rng: np.random.Generator) -> Linear:
        """With discrete actions most inputs are one-hot, so each weight has a deviation of 1/2."""
        return Linear(inputs, width, rng, gain=(inputs / 4) ** 0.5 if self.log_std is None else 1.2)

    def encode(self, observations: Tensor) -> Tensor:
        if self.encoder is None:
            return observations
        features: Tensor = self.encoder(observations.flatten(0, 1))
        return features.reshape(*observations.shape[:2], -1)

    def whole_step(self, seen: Tensor, last_steps: Tensor, times: Tensor) -> Tensor:
        """Side by side. With Box actions, also the reward times the observation.

        Its mean is the slope of the reward, which in control says most about the task.
        """
        parts = [seen, last_steps, times]
        if self.log_std is not None:
            parts.append(seen * last_steps[..., self.actor.out_features, None])
        return torch.cat(parts, dim=-1)

    def outputs(self, states: Tensor) -> Tensor:
        outputs: Tensor = self.actor(states)
        return self.inverse_temperature * outputs if self.log_std is None else outputs

    def values(self, inputs: tuple[Tensor, ...], outputs: Tensor, states: Tensor) -> Tensor:
        values: Tensor = self.critic(states)[..., 0]
        return values


class PaperPolicy(StepPolicy):
    """Duan et al.'s: a GRU on (observation, last action, last reward, done), and a linear head."""

    memory: nn.Module

    def __init__(
        self,
        spaces: Spaces,
        config: RL2Config,
        rng: np.random.Generator,
        memory: nn.Module | None = None,
        encoder: nn.Module | None = None,
    ) -> None:
        width = config.hidden_size
        memory = gru(width, config.memory_size, rng) if memory is None else memory
        embedded, recalled = prepare_memory(memory, width)
        super().__init__(spaces, recalled, rng, encoder)
        self.memory, size = memory, self.seen_size + spaces.output_size + 2
        self.embedding = Linear(size, embedded, rng, gain=1.0)

    def forward(
        self, inputs: tuple[Tensor, ...], memory: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        observations, last_steps, times = inputs
        actions_and_rewards = last_steps[..., : self.actor.out_features + 1]
        step = torch.cat([self.encode(observations), actions_and_rewards, times[..., -1:]], dim=-1)
        states, memory = recall(self.memory, self.embedding(step), memory, cleared)
        return self.actor(states), states, memory


def mlp(first: Linear, rng: np.random.Generator) -> nn.Sequential:
    """A layer and one more of its width, which is normalised."""
    width = first.out_features
    return nn.Sequential(
        first,
        nn.ReLU(),
        Linear(width, width, rng, gain=1.4),
        nn.LayerNorm(width, elementwise_affine=False),
        nn.ReLU(),
    )


def gru(inputs: int, size: int, rng: np.random.Generator) -> nn.GRU:
    """With torch's own first weights, seeded from `rng`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        return nn.GRU(inputs, size, dtype=torch.float32)


def without_noise(module: nn.Module) -> nn.Module:
    """Turn off dropout and batch statistics, which would differ between acting and learning."""
    for layer in module.eval().modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN's backward pass needs train mode
            layer.training, layer.dropout = True, 0.0
    return module


def prepare_memory(memory: nn.Module, default: int) -> tuple[int, int]:
    """Turn off its dropout, and give the widths that `memory` reads and gives, or refuse it."""
    contract = (
        "memory must be a torch module like nn.GRU: forward(inputs, state) takes (steps, trials,"
        " input_size) and None or its last state, and returns (steps, trials, size) and its state"
    )
    if not isinstance(memory, nn.Module):
        raise TypeError(f"{contract}; got {memory!r}")
    without_noise(memory)
    size = getattr(memory, "input_size", default)
    device = next(memory.parameters(), torch.zeros((), device="cpu")).device
    inputs = torch.arange(6.0 * size, device=device).sin().reshape(3, 2, size)
    try:
        with torch.no_grad():
            together, _ = memory(inputs, None)
            first, state = memory(inputs[:1], None)
            in_turn = torch.cat([first, memory(inputs[1:], state)[0]])
            fits = together.shape[:-1] == (3, 2) and torch.allclose(together, in_turn, 1e-3, 1e-4)
    except (TypeError, ValueError, RuntimeError, AssertionError) as error:
        raise TypeError(f"{contract}; on inputs of width {size} it raised: {error}") from error
    if not fits:
        raise ValueError(
            f"{contract}; this one answers otherwise when the steps come in two parts,"
            " as one that is batch_first, looks ahead or drops its state does"
        )
    return size, together.shape[-1]


def recall(
    memory: nn.Module, inputs: Tensor, state: Any, cleared: Tensor | None
) -> tuple[Tensor, Any]:
    """Run `memory` over `inputs`, zeroing a trial's state before the steps that are `cleared`."""
    if cleared is None:
        outputs, state = memory(inputs, state)
        return outputs, state
    cuts = sorted({0, *cleared.any(dim=1).nonzero()[:, 0].tolist(), len(inputs)})
    pieces = []
    for first, last in pairwise(cuts):
        piece, state = memory(inputs[first:last], _without(state, cleared[first]))
        pieces.append(piece)
    return torch.cat(pieces), state


def _without(state: Any, trials: Tensor) -> Any:
    if state is None or trials.all():
        return None
    if not trials.any():
        return state
    if isinstance(state, tuple):
        return tuple(_without(part, trials) for part in state)
    if not isinstance(state, Tensor) or state.ndim != 3 or state.shape[1] != len(trials):
        raise TypeError(
            "where episodes differ in length, clear_memory needs a memory whose state is one or"
            " a tuple of tensors (layers, trials, size) that start at 0, as nn.GRU's is"
        )
    return state * ~trials[:, None]
