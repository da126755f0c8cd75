"""Action distributions as functions of network outputs (tasks, rows, outputs).

Each takes the `weights` or returns the log-probabilities of a `Batch`: (tasks, rows, columns),
with a column for every action if they are discrete, and one for the action taken otherwise.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]


class Head(Protocol):
    def log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """log π(action), up to a constant."""

    def score(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
        """The gradient of Σ weights × log π(action) with respect to the outputs."""

    def hessian(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Product:
        """Multiplication by the Hessian of the same sum."""

    def log_prob_change(self, outputs: Tensor, actions: Tensor, change: Tensor) -> Tensor:
        """The derivative of `log_probs` along a `change` in the outputs."""

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        """KL(old ‖ new) for each row."""

    def fisher(self, outputs: Tensor, shares: Tensor) -> Product:
        """Multiplication by the Hessian of Σ shares × KL(outputs ‖ ·) at `outputs`."""


class CategoricalHead:
    """Outputs are logits."""

    def log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def score(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
        return weights - outputs.softmax(-1) * weights.sum(-1, keepdim=True)

    def hessian(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Product:
        return self.fisher(outputs, -weights.sum(-1, keepdim=True))

    def log_prob_change(self, outputs: Tensor, actions: Tensor, change: Tensor) -> Tensor:
        return change - (outputs.softmax(-1) * change).sum(-1, keepdim=True)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        old = old.log_softmax(-1)
        return (old.exp() * (old - new.log_softmax(-1))).sum(-1, keepdim=True)

    def fisher(self, outputs: Tensor, shares: Tensor) -> Product:
        probs = outputs.softmax(-1)
        scale = shares * probs
        return lambda vector: scale * (vector - (probs * vector).sum(-1, keepdim=True))


class NormalHead:
    """Outputs are means μ, then log standard deviations. The noise is (action − μ) / σ."""

    def log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        noise, _ = _noise_and_inverse_std(outputs, actions)
        return -(0.5 * noise.square() + outputs.chunk(2, -1)[1]).sum(-1, keepdim=True)

    def score(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
        noise, inverse_std = _noise_and_inverse_std(outputs, actions)
        return weights * torch.cat([noise * inverse_std, noise.square() - 1], -1)

    def hessian(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Product:
        noise, inverse_std = _noise_and_inverse_std(outputs, actions)
        diagonal = -weights * torch.cat([inverse_std.square(), 2 * noise.square()], -1)
        cross = -2 * weights * (noise * inverse_std).tile(2)
        return lambda vector: (diagonal * vector).addcmul_(cross, vector.roll(noise.shape[-1], -1))

    def log_prob_change(self, outputs: Tensor, actions: Tensor, change: Tensor) -> Tensor:
        return self.score(outputs, actions, change).sum(-1, keepdim=True)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        (old_mean, old_log_std), (mean, log_std) = old.chunk(2, -1), new.chunk(2, -1)
        shift = (old_mean - mean) * (-log_std).exp()
        shrink = old_log_std - log_std
        return (0.5 * (shift.square() + (2 * shrink).expm1()) - shrink).sum(-1, keepdim=True)

    def fisher(self, outputs: Tensor, shares: Tensor) -> Product:
        precision = (-2 * outputs.chunk(2, -1)[1]).exp()
        scale = shares * torch.cat([precision, torch.full_like(precision, 2)], -1)
        return lambda vector: scale * vector


def _noise_and_inverse_std(outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_std = outputs.chunk(2, -1)
    inverse_std = (-log_std).exp()
    return (actions - mean) * inverse_std, inverse_std


def weighted_ratios(
    head: Head, old: Tensor, new: Tensor, actions: Tensor, weights: Tensor
) -> Tensor:
    """weights × π_new(action) / π_old(action)."""
    log_ratios = head.log_probs(new, actions) - head.log_probs(old, actions)
    # The ratio of an action never taken can overflow, and 0 × ∞ is not 0.
    return weights * torch.where(weights != 0, log_ratios, 0).exp()
