"""One policy network for each task, all computed together, with their derivatives.

The derivatives are written out: autograd sums over tasks at a shared weight, and its third pass
through a gradient step takes twice the time. The tests hold them to a per-task autograd loop.
Inputs are (tasks, rows, size), or (rows, size) when every task has the same ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from metarl_agents.maml.policies import bounded_log_std
from metarl_agents.maml.task_params import Matrices, TaskParams, accumulate


class Nonlinearity(NamedTuple):
    """h = f(z). `chain(g, h, out)` writes g × f′(z), and f″(z) = `bend` × h × f′(z)."""

    function: Callable[[Tensor], Tensor]
    in_place: Callable[[Tensor], Tensor]
    chain: Callable[[Tensor, Tensor, Tensor], Tensor]
    bend: float


NONLINEARITIES = {
    "relu": Nonlinearity(
        torch.relu,
        torch.relu_,
        lambda g, h, out: torch.ops.aten.threshold_backward.grad_input(g, h, 0, grad_input=out),
        bend=0.0,
    ),
    "tanh": Nonlinearity(
        torch.tanh,
        lambda z: z.mul_(2).sigmoid_().mul_(2).sub_(1),  # Several times quicker on AMD processors.
        lambda g, h, out: torch.ops.aten.tanh_backward.grad_input(g, h, grad_input=out),
        bend=-2.0,
    ),
}


class Forward(NamedTuple):
    """Logits, or means followed by log deviations; and the inputs h of each layer."""

    outputs: Tensor
    inputs: list[Tensor]


class Change(NamedTuple):
    """The derivative of a forward pass along a direction: its outputs, and hidden dz and dh."""

    outputs: Tensor
    sums: list[Tensor]
    hidden: list[Tensor]


class TaskNetworks(NamedTuple):
    """Layer l computes z = hWᵀ + b, and hands f(z) to the next. δ is a gradient at z."""

    params: TaskParams
    nonlinearity: Nonlinearity

    def forward(self, observations: Tensor) -> Forward:
        weights, vectors = self.params
        inputs = [observations]
        sums = accumulate(weights[0].forward(observations), vectors[0])
        for weight, bias in zip(weights[1:], vectors[1:], strict=False):
            inputs.append(self.nonlinearity.in_place(sums))
            sums = accumulate(weight.forward(inputs[-1]), bias)
        if self._normal:
            sums = _beside(sums, bounded_log_std(vectors[-1]))
        return Forward(sums, inputs)

    def backward(self, forward: Forward, at_outputs: Tensor) -> tuple[TaskParams, list[Tensor]]:
        """Each task's gradient, given the one at the outputs; and the δ of each layer."""
        weights, inputs = self.params.weights, forward.inputs
        deltas, at_log_std = self._last_delta(at_outputs)
        for weight, hidden in zip(weights[:0:-1], inputs[:0:-1], strict=True):
            at_hidden = weight.backward(deltas[0])
            deltas.insert(0, self.nonlinearity.chain(at_hidden, hidden, at_hidden))
        return _gradient(deltas, inputs, at_log_std), deltas

    def forward_change(self, forward: Forward, direction: TaskParams) -> Change:
        """The derivative of `forward` along `direction`: dz = h dWᵀ + dh Wᵀ + db."""
        sums: list[Tensor] = []
        hidden: list[Tensor] = []
        for layer, inputs in enumerate(forward.inputs):
            total = direction.weights[layer].forward(inputs)
            if layer:
                larger = inputs if inputs.ndim > sums[-1].ndim else sums[-1]
                hidden.append(self.nonlinearity.chain(sums[-1], inputs, torch.empty_like(larger)))
                total = self.params.weights[layer].forward(hidden[-1], total)
            sums.append(accumulate(total, direction.vectors[layer]))
        last = sums.pop()
        return Change(_beside(last, direction.vectors[-1]) if self._normal else last, sums, hidden)

    def backward_change(
        self,
        forward: Forward,
        deltas: list[Tensor],
        direction: TaskParams,
        change: Change,
        at_outputs: Tensor,
    ) -> TaskParams:
        """The derivative of `backward` along `direction`: a Hessian product (Pearlmutter's).

        This uses up `change`. `at_outputs` is the derivative of the gradient there. Below it,
        dδ ← (dδ W + δ dW) f′ + δW f″ dz, and a weight's gradient δᵀh changes by dδᵀh + δᵀdh.
        """
        inputs, chain, bend = forward.inputs, self.nonlinearity.chain, self.nonlinearity.bend
        changes, at_log_std = self._last_delta(at_outputs)
        for layer in range(len(inputs) - 1, 0, -1):
            total = self.params.weights[layer].backward(changes[0])
            total = direction.weights[layer].backward(deltas[layer], total)
            changes.insert(0, chain(total, inputs[layer], total))
            if bend:
                changes[0].addcmul_(
                    deltas[layer - 1], change.sums[layer - 1].mul_(inputs[layer]), value=bend
                )
        (first, *later), vectors = _gradient(changes, inputs, at_log_std)
        through_inputs = map(Matrices.outer, deltas[1:], change.hidden)
        return TaskParams([first, *map(Matrices.plus, later, through_inputs)], vectors)

    @property
    def _normal(self) -> bool:
        return len(self.params.vectors) > len(self.params.weights)

    def _last_delta(self, at_outputs: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        if not self._normal:
            return [at_outputs], []
        at_means, at_log_std = at_outputs.chunk(2, -1)
        return [at_means.contiguous()], [at_log_std]


def _gradient(deltas: list[Tensor], inputs: list[Tensor], at_log_std: list[Tensor]) -> TaskParams:
    vectors = [each_row.sum(-2, keepdim=True) for each_row in deltas + at_log_std]
    return TaskParams(list(map(Matrices.outer, deltas, inputs)), vectors)


def _beside(means: Tensor, log_std: Tensor) -> Tensor:
    return torch.cat([means, log_std.expand_as(means)], -1)
