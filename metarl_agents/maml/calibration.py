"""Step sizes that suit a network whatever its scale, measured on one batch of episodes."""

from dataclasses import replace

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.forward import ForwardPass
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.trpo import Fisher

_HIDDEN_CHANGE = 0.03  # of a hidden layer's norm, in one inner step


def calibrate(start: TaskPolicies, batch: Batch, kl: float) -> Tensor:
    """For each of `start.adapting`, an inner step size.

    Along its own gradient g, a tensor's natural step size is gᵀg / gᵀFg, for the Fisher matrix F.
    It changes the policy alike, however the layers' scales are traded against each other. These
    sizes are scaled together until the step's KL divergence is `kl`, to second order.

    That model holds for the last layer only. So a hidden layer gets no larger a size than the last,
    and changes by at most a small share of its norm, or by all of it if the last does not adapt.
    """
    names, adapting, played = start.adapting, batch.played_by.adapting, ForwardPass(start, batch)
    gradients = played.gradient((batch.inner_weights * played.log_probs).sum())
    norms = torch.stack([gradient.norm() for gradient in gradients.values()])
    lengths = torch.zeros_like(norms, requires_grad=True)
    steps = zip(gradients.items(), lengths / norms.where(norms > 0, 1), strict=True)
    start = replace(start, differentiable=True)
    moved = start.moved({name: length * gradient for (name, gradient), length in steps})
    product = Fisher([ForwardPass(moved, batch).surrogate(1.0)], [lengths]).times
    fisher = torch.stack([product(row) for row in torch.ones_like(norms).diag()])

    last = batch.network.last_layer
    layers = [_layer_of(name, start) for name in names]
    hidden = norms.new_tensor([name not in last for name in names]).bool()
    hidden &= torch.stack([layer.any() for layer in layers])
    natural = 1 / fisher.diagonal()
    largest = natural.where(~hidden & natural.isfinite(), 0).max()
    natural = natural.clamp(max=largest if largest > 0 else natural.min())
    informative = batch.inner_weights.any(1).sum()  # Tasks that earned nothing take no step.
    moving = norms * norms.new_tensor([name in adapting for name in names])

    def scaled(sizes: Tensor) -> Tensor:
        step = sizes * moving
        return sizes * (2 * kl * informative / (step @ fisher @ step)).sqrt()

    # A hidden layer's gradient grows with the last layer, which may start far below its final size.
    scales = torch.stack([layer.norm() for layer in layers]) * informative.sqrt()
    grown = scales[~hidden].norm() / (scaled(natural * ~hidden) * moving).norm()
    last_adapts = not set(last).isdisjoint(adapting)
    most = (
        (_HIDDEN_CHANGE * grown.nan_to_num(1).clamp(max=1) if last_adapts else 1) * scales / norms
    )
    most, sizes = most.where(hidden & (norms > 0), torch.inf), natural
    for _ in range(10):  # What the hidden layers may not do falls to the last.
        sizes = torch.minimum(scaled(sizes), most)
    return sizes


def _layer_of(name: str, policies: TaskPolicies) -> Tensor:
    """What gives a parameter its scale: for a bias, which may be 0, its layer's weights."""
    weight = name.removesuffix("bias") + "weight"
    return policies.shared.get(weight, policies.shared[name])
