"""One policy network for each task of a meta-batch, all computed together.

Inputs are (tasks, rows, size), or (rows, size) when every task has the same ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from metarl_agents.maml.policies import MLPPolicy, Parameters, bounded_log_std


class Nonlinearity(NamedTuple):
    """A function f, and its backward rule `(gradient, f(z)) -> gradient × f′(z)`."""

    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]


NONLINEARITIES = {
    "relu": Nonlinearity(torch.relu, lambda gradient, output: gradient * output.detach().sign()),
    "tanh": Nonlinearity(torch.tanh, torch.ops.aten.tanh_backward),
}


class Update(NamedTuple):
    """A gradient step left in factors: W gains `weight_step × δᵀX`, b gains `bias_step × Σδ`."""

    inputs: Tensor
    deltas: Tensor
    weight_step: Tensor
    bias_step: Tensor


@dataclass(frozen=True)
class Layer:
    """A linear layer: `weight` and `bias`, shared or one for each task, plus factored updates.

    After a step, the layer maps x to xWᵀ + b + (α xXᵀ + β)δ. With few rows in X that is much
    cheaper than writing out a weight matrix for each task; with many, the reverse.
    """

    weight: Tensor  # (out, in) or (tasks, out, in)
    bias: Tensor  # (out,) or (tasks, 1, out)
    updates: tuple[Update, ...] = ()

    def forward(self, inputs: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            outputs = F.linear(inputs, self.weight, self.bias)
        else:
            each_task = inputs.expand(len(self.weight), -1, -1)
            outputs = torch.baddbmm(self.bias, each_task, self.weight.mT)
        for update in self.updates:
            kernel = update.weight_step * (inputs @ update.inputs.mT) + update.bias_step
            outputs = outputs + kernel @ update.deltas
        return outputs

    def backward(self, deltas: Tensor) -> Tensor:
        """The gradient at the inputs, given `deltas`, the gradient at the outputs."""
        gradient = deltas @ self.weight
        for update in self.updates:
            gradient = gradient + update.weight_step * (deltas @ update.deltas.mT) @ update.inputs
        return gradient

    def stepped(self, update: Update) -> "Layer":
        fan_out, fan_in = self.weight.shape[-2:]
        if update.deltas.shape[-2] * (fan_in + fan_out) < fan_in * fan_out:
            return replace(self, updates=(*self.updates, update))
        return replace(
            self,
            weight=self.weight + update.weight_step * (update.deltas.mT @ update.inputs),
            bias=self.bias + update.bias_step * update.deltas.sum(-2, keepdim=True),
        )


@dataclass(frozen=True)
class TaskNetworks:
    """The policy of each task. Outputs are logits, or means followed by log deviations."""

    layers: tuple[Layer, ...]
    log_std: Tensor | None  # (actions,) or (tasks, 1, actions); None for a categorical policy
    nonlinearity: Nonlinearity

    @classmethod
    def unadapted(cls, policy: MLPPolicy, params: Parameters, nonlinearity: str) -> "TaskNetworks":
        """`policy` under `params`, the same for every task."""
        layers = (Layer(params[f"{n}.weight"], params[f"{n}.bias"]) for n in policy.layer_names)
        return cls(tuple(layers), params.get("sigma"), NONLINEARITIES[nonlinearity])

    def forward(self, observations: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and each layer's inputs."""
        inputs = [observations]
        for layer in self.layers[:-1]:
            inputs.append(self.nonlinearity.forward(layer.forward(inputs[-1])))
        outputs = self.layers[-1].forward(inputs[-1])
        if self.log_std is not None:
            outputs = torch.cat(torch.broadcast_tensors(outputs, bounded_log_std(self.log_std)), -1)
        return outputs, inputs

    def stepped(
        self, inputs: list[Tensor], gradient: Tensor, step_sizes: Tensor, first_order: bool
    ) -> "TaskNetworks":
        """Go up each task's gradient, given at the outputs of the pass that made `inputs`.

        Backpropagation is written out because autograd would sum over tasks at a shared weight.
        `step_sizes` has one entry for each weight and bias in order, then one for the deviation.
        """
        steps = step_sizes.unbind()
        log_std = self.log_std
        if first_order:
            inputs, gradient = [values.detach() for values in inputs], gradient.detach()
        with torch.set_grad_enabled(torch.is_grad_enabled() and not first_order):
            deltas = [gradient[..., : self.layers[-1].weight.shape[-2]]]
            for layer, values in zip(self.layers[:0:-1], inputs[:0:-1], strict=True):
                deltas.insert(0, self.nonlinearity.backward(layer.backward(deltas[0]), values))
        if log_std is not None:
            log_std = log_std + steps[-1] * gradient.chunk(2, -1)[1].sum(-2, keepdim=True)
        layers = (
            layer.stepped(Update(inputs[n], deltas[n], steps[2 * n], steps[2 * n + 1]))
            for n, layer in enumerate(self.layers)
        )
        return TaskNetworks(tuple(layers), log_std, self.nonlinearity)
