"""Layers with a leading axis of networks, each with its own backward pass.

Every tensor is (networks, rows, units): one network if parameters are shared, else one an agent.
A forward pass returns its output and a function from that output's gradient to the input's, which
also adds to the parameters' gradients. At these sizes autograd's bookkeeping costs as much as the
arithmetic; the tests hold these gradients to autograd's.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

Backward = Callable[[Tensor], Tensor]

VARIANCE_FLOOR = 1e-2
"""Added to batch norm's variance, so that an input that was constant so far is not blown up."""

_aten = torch.ops.aten


@dataclass(frozen=True, slots=True)
class Affine:
    """A weight and a bias, and their gradients: views into a network's flat vectors."""

    weight: Tensor
    bias: Tensor
    weight_gradient: Tensor
    bias_gradient: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)

    def learn(self, inputs: Tensor, gradient: Tensor) -> None:
        self.weight_gradient.baddbmm_(inputs.mT, gradient)
        self.bias_gradient.add_(gradient.sum(1, keepdim=True))

    def backward(self, inputs: Tensor, gradient: Tensor) -> Tensor:
        self.learn(inputs, gradient)
        return torch.bmm(gradient, self.weight.mT)


def linear(layer: Affine, inputs: Tensor) -> tuple[Tensor, Backward]:
    return layer(inputs), lambda gradient: layer.backward(inputs, gradient)


def relu(inputs: Tensor) -> tuple[Tensor, Backward]:
    return inputs.relu(), lambda gradient: _aten.threshold_backward.default(gradient, inputs, 0)


def dropout(share: float, rng: np.random.Generator, inputs: Tensor) -> tuple[Tensor, Backward]:
    kept = torch.from_numpy(rng.random(tuple(inputs.shape), np.float32) >= share)
    scale = kept.to(inputs) / (1 - share)
    return inputs * scale, scale.mul


def batch_norm(layer: Affine, moments: Tensor, inputs: Tensor) -> tuple[Tensor, Backward]:
    """Normalise by the running mean and variance, `moments` (networks, 2, units).

    The rows of a batch never meet, so a team acts the same alone, in any batch and in training.
    """
    scale = (moments[:, 1:] + VARIANCE_FLOOR).rsqrt_()
    standard = (inputs - moments[:, :1]).mul_(scale)

    def backward(gradient: Tensor) -> Tensor:
        layer.weight_gradient.add_((gradient * standard).sum(1, keepdim=True))
        layer.bias_gradient.add_(gradient.sum(1, keepdim=True))
        return gradient * (layer.weight * scale)

    return torch.addcmul(layer.bias, standard, layer.weight), backward


def gru(
    from_input: Affine, from_hidden: Affine, inputs: Tensor, hidden: Tensor
) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
    """`torch.nn.GRUCell`. Its backward pass gives the gradients of `inputs` and of `hidden`.

    reset, keep = σ(Wx + Uh);  fresh = tanh(Wx + reset · Uh);  h' = fresh + keep · (h − fresh)
    """
    sizes = 2 * hidden.shape[-1], hidden.shape[-1]
    input_gates, input_fresh = from_input(inputs).split_with_sizes(sizes, 2)
    hidden_gates, hidden_fresh = from_hidden(hidden).split_with_sizes(sizes, 2)
    gates = (input_gates + hidden_gates).sigmoid_()
    reset, keep = gates.chunk(2, 2)
    fresh = torch.addcmul(input_fresh, reset, hidden_fresh)
    fresh.add_(fresh).sigmoid_().add_(fresh).sub_(1)  # tanh x = 2σ(2x) − 1, at a fifth of the cost

    def backward(gradient: Tensor) -> tuple[Tensor, Tensor]:
        d_hidden = gradient * keep
        d_fresh = _aten.tanh_backward.default(gradient - d_hidden, fresh)
        d_gates = torch.cat([d_fresh * hidden_fresh, (hidden - fresh).mul_(gradient)], 2)
        d_gates = _aten.sigmoid_backward.default(d_gates, gates)
        d_sums = torch.cat([d_gates, d_fresh], 2)
        d_inputs = from_input.backward(inputs, d_sums)
        d_sums[..., sizes[0] :].mul_(reset)
        return d_inputs, d_hidden.add_(from_hidden.backward(hidden, d_sums))

    return torch.lerp(fresh, hidden, keep), backward
