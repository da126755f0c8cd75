"""Action distributions as functions of network outputs (tasks, rows, outputs).

Each takes the `weights` or returns the log-probabilities of a `Batch`: (tasks, rows, columns),
with a column for every action if they are discrete, and one for the action taken otherwise.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor


class Head(Protocol):
    def log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """log π(action), up to a constant."""

    def score(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
        """The gradient of Σ weights × log π(action) with respect to the outputs."""

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        """KL(old ‖ new) for each row."""

    def fisher(self, outputs: Tensor, shares: Tensor) -> Callable[[Tensor], Tensor]:
        """Multiplication by the Hessian of Σ shares × KL(outputs ‖ ·) at `outputs`."""


class CategoricalHead:
    """Outputs are logits."""

    def log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return outputs.log_softmax(-1)

    def score(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
        return weights - outputs.softmax(-1) * weights.sum(-1, keepdim=True)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        old = old.log_softmax(-1)
        return (old.exp() * (old - new.log_softmax(-1))).sum(-1)

    def fisher(self, outputs: Tensor, shares: Tensor) -> Callable[[Tensor], Tensor]:
        probs = outputs.softmax(-1)
        scale = shares[..., None] * probs
        return lambda vector: scale * (vector - (probs * vector).sum(-1, keepdim=True))


class NormalHead:
    """Outputs are means, then log standard deviations."""

    def log_probs(self, outputs: Tensor, actions: Tensor) -> Tensor:
        mean, log_std = outputs.chunk(2, -1)
        noise = (actions - mean) * (-log_std).exp()
        return -(0.5 * noise.square() + log_std).sum(-1, keepdim=True)

    def score(self, outputs: Tensor, actions: Tensor, weights: Tensor) -> Tensor:
        mean, log_std = outputs.chunk(2, -1)
        inverse_std = (-log_std).exp()
        noise = (actions - mean) * inverse_std
        return weights * torch.cat([noise * inverse_std, noise * noise - 1], -1)

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        (old_mean, old_log_std), (mean, log_std) = old.chunk(2, -1), new.chunk(2, -1)
        shift = (old_mean - mean) * (-log_std).exp()
        shrink = old_log_std - log_std
        return (0.5 * (shift.square() + (2 * shrink).expm1()) - shrink).sum(-1)

    def fisher(self, outputs: Tensor, shares: Tensor) -> Callable[[Tensor], Tensor]:
        precision = (-2 * outputs.chunk(2, -1)[1]).exp()
        scale = shares[..., None] * torch.cat([precision, torch.full_like(precision, 2)], -1)
        return lambda vector: scale * vector
