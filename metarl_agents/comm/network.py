"""The recurrent Q-network that RIAL and DIAL share, for one step of many histories."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm import layers
from metarl_agents.comm.config import DIALConfig
from metarl_agents.comm.layout import Layout
from metarl_envs.checks import fits

KEPT_PER_UNIT = 8
"""About how many numbers a step keeps for its backward pass, for each GRU unit."""
_MOMENT_RATE = 0.1


class Pass(NamedTuple):
    """One step forward. Tensors are (networks, rows, units)."""

    outputs: Tensor
    memory: list[Tensor]
    """Each GRU layer's new hidden state."""
    normalised: dict[str, Tensor]
    """What each batch norm was given."""
    backward: Callable[[Tensor, Sequence[Tensor]], tuple[Tensor, list[Tensor]]]
    """From the gradients of outputs and memory to those of the observation and the old memory."""


class Network:
    """embeddings + MLP(observation) → GRU layers → linear, norm, ReLU, linear.

    All weights are views of `parameters` (networks, size), so an update is a few operations.
    """

    def __init__(self, layout: Layout, device: str = "cpu", count: int | None = None) -> None:
        self.layout, self.config = layout, layout.config
        self.count = count or (1 if self.config.share_parameters else len(layout.agents))
        width, seen = self.config.width, layout.observation_size
        shapes = {"embedding": (layout.input_size, width), "observation": (seen, width)}
        for layer in range(self.config.depth):
            shapes |= {f"gru{layer}.{side}": (width, 3 * width) for side in ("input", "hidden")}
        shapes |= {"head": (width, width), "output": (width, layout.output_size)}
        norms = {"observation_norm": seen, "head_norm": width} if self.config.batch_norm else {}
        shapes |= {name: (1, units) for name, units in norms.items()}

        sizes = [(fan_in + 1) * fan_out for fan_in, fan_out in shapes.values()]
        fits("the networks", self.count * sum(sizes))
        self.parameters = torch.zeros(self.count, sum(sizes), dtype=torch.float32, device=device)
        self.gradient = torch.zeros_like(self.parameters)
        self.layers: dict[str, layers.Affine] = {}
        flat = self.parameters, self.gradient
        blocks = zip(*(vector.split_with_sizes(sizes, 1) for vector in flat), strict=True)
        for (name, (fan_in, fan_out)), pair in zip(shapes.items(), blocks, strict=True):
            views = [block.view(-1, fan_in + 1, fan_out).tensor_split([-1], 1) for block in pair]
            self.layers[name] = layers.Affine(*views[0], *views[1])
        self.moments = {
            name: self.parameters.new_zeros(self.count, 2, units) for name, units in norms.items()
        }

    def initialise(self, rng: np.random.Generator) -> None:
        """Uniform weights within ±1/√fan_in, normal embeddings, and zero biases.

        The embeddings of the steps after the first are zero too: these look alike until trained.
        """
        self.parameters.zero_()
        for name, layer in self.layers.items():
            shape = tuple(layer.weight.shape)
            if name in self.moments:
                layer.weight.fill_(1)
                self.moments[name].zero_()[:, 1] = 1
            elif name == "embedding":
                layer.weight.copy_(torch.from_numpy(rng.standard_normal(shape)))
                layer.weight[:, self.layout.clock][:, 1:] = 0
            else:
                layer.weight.copy_(torch.from_numpy(rng.uniform(-1, 1, shape) / shape[1] ** 0.5))
        if isinstance(self.config, DIALConfig):
            messages = self.layers["output"].weight[..., self.layout.num_actions :]
            messages.mul_(self.config.message_spread)

    def tensors(self) -> dict[str, Tensor]:
        """Every weight, bias and running moment by name, as views."""
        named = {f"{name}.moments": moments for name, moments in self.moments.items()}
        for name, layer in self.layers.items():
            named |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
        return named

    def copy_from(self, other: "Network", members: slice = slice(None)) -> None:
        self.parameters.copy_(other.parameters[members])
        for name, moments in self.moments.items():
            moments.copy_(other.moments[name][members])

    def step(
        self, inputs: Tensor, memory: Sequence[Tensor], rng: np.random.Generator | None = None
    ) -> Pass:
        """Advance each row by one step. Dropout is on only with `rng`."""
        config, named = self.config, self.layers
        normalised: dict[str, Tensor] = {}
        undo: list[layers.Backward] = []
        d_memory: list[Tensor] = []

        def record(result: tuple[Tensor, layers.Backward]) -> Tensor:
            undo.append(result[1])
            return result[0]

        def normalise(name: str, values: Tensor) -> Tensor:
            if not config.batch_norm:
                return values
            normalised[name] = values
            return record(layers.batch_norm(named[name], self.moments[name], values))

        def recur(layer: int, values: Tensor) -> Tensor:
            cell = named[f"gru{layer}.input"], named[f"gru{layer}.hidden"]
            hidden, gru_backward = layers.gru(*cell, values, memory[layer])

            def backward(gradient: Tensor) -> Tensor:
                d_values, d_memory[layer] = gru_backward(gradient + d_memory[layer])
                return d_values

            return record((hidden, backward))

        seen = self.layout.observation_size
        values = normalise("observation_norm", inputs[..., :seen])
        values = record(layers.relu(record(layers.linear(named["observation"], values))))
        before_embedding = len(undo)
        values.add_(named["embedding"](inputs))
        new_memory = []
        for layer in range(config.depth):
            values = recur(layer, values)
            new_memory.append(values)
            if rng is not None and config.dropout:
                values = record(layers.dropout(config.dropout, rng, values))
        values = normalise("head_norm", record(layers.linear(named["head"], values)))
        outputs = record(layers.linear(named["output"], record(layers.relu(values))))

        def backward(gradient: Tensor, d_new: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
            d_memory[:] = d_new
            for function in reversed(undo[before_embedding:]):
                gradient = function(gradient)
            direct = named["embedding"].backward(inputs, gradient)[..., :seen]
            for function in reversed(undo[:before_embedding]):
                gradient = function(gradient)
            return gradient.add_(direct), d_memory

        return Pass(outputs, new_memory, normalised, backward)

    def track_moments(self, passes: Sequence[Pass], counts: Tensor) -> None:
        """Move batch norm toward the moments of `passes`, whose rows occurred `counts` times."""
        total = counts.sum(1)[:, None, None]
        shares = counts[:, None] / total.clamp(min=1)
        for name, moments in self.moments.items():
            values = torch.cat([step.normalised[name] for step in passes], 1)
            mean = shares @ values
            variance = shares @ values.sub_(mean).square_()
            moments.lerp_(torch.cat([mean, variance], 1), _MOMENT_RATE * (total > 0).to(moments))
