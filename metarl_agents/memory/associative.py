"""A memory that learns tables: what has followed observations like the present one."""

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.rl.layers import Linear

_SHARPNESS = 8.0
"""Multiplies the keys' logits, so that observations find slots of their own in few updates."""
_CHUNK = 64
"""Steps that attend to each other at once. The cost of a step grows with this, not the trial."""


class Associative(nn.Module):
    """Linear attention, in which each step is filed under the observation that came before it.

    key[t] = softmax(8 W observation[t]), over `slots`
    table[t] = table[t − 1] + key[t − 1] ⊗ (V step[t], 1)
    (total, count) = key[t] · table[t]
    output[t] = (total / (count + 1), 1 / √(count + 1))

    The key before the first step is uniform. It is called as `nn.GRU` is, on the observation and
    the step side by side.
    """

    def __init__(
        self, observation_size: int, step_size: int, slots: int, size: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.key = Linear(observation_size, slots, rng, gain=observation_size**0.5 / 8)
        # Each observed number starts with a slot of its own, since two that share one part slowly.
        numbers = torch.arange(observation_size)
        self.key.weight.data[numbers % slots, numbers] += 0.6
        self.value = Linear(step_size, size, rng, gain=1.0)
        self.output_size = size + 1

    def forward(
        self, inputs: Tensor, state: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        trials, slots = inputs.shape[1], self.key.out_features
        sizes = [self.key.in_features, self.value.in_features]
        observations, steps = inputs.transpose(0, 1).split_with_sizes(sizes, dim=-1)
        keys = (_SHARPNESS * self.key(observations)).softmax(-1)
        values = nn.functional.pad(self.value(steps), (0, 1), value=1.0)
        # A state of zeros is an empty memory, so it holds the last key less the uniform one.
        zeros = inputs.new_zeros
        table, last = state or (zeros(1, trials, slots * self.output_size), zeros(1, trials, slots))
        table, before = table.view(trials, slots, -1), last.transpose(0, 1) + 1 / slots
        if len(inputs) == 1:
            table = table.addcmul(before.mT, values)
            read = keys @ table
        else:  # the same, for many steps at once: step s adds (key[t] · key[s − 1]) × its value
            reads, before = [], torch.cat([before, keys[:, :-1]], dim=1)
            chunks = (part.split(_CHUNK, dim=1) for part in (keys, before, values))
            for key, filed, value in zip(*chunks, strict=True):
                reads.append(torch.baddbmm(key @ table, (key @ filed.mT).tril(), value))
                table = torch.baddbmm(table, filed.mT, value)
            read = torch.cat(reads, dim=1)
        doubt = (read[..., -1:] + 1).rsqrt()
        outputs = torch.cat([read[..., :-1] * doubt.square(), doubt], dim=-1).transpose(0, 1)
        return outputs, (table.view(1, trials, -1), keys[None, :, -1] - 1 / slots)
