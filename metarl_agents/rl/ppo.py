"""Proximal policy optimisation: Schulman et al. 2017 (arXiv 1707.06347)."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor

Minibatch = TypeVar("Minibatch")

_MAX_LOG_RATIO = 20.0  # far outside any clip range, and its exponential is finite in float32
_STORED_NAMES = {"step": "steps", "exp_avg": "mean", "exp_avg_sq": "square"}


def clipped_surrogate(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """min(r A, clamp(r, 1 − clip, 1 + clip) A) for each step, to be averaged and maximised.

    `log_ratios` are log r = log π(a | s) − log π_old(a | s), in the shape of `advantages`.
    """
    ratios = log_ratios.clamp(max=_MAX_LOG_RATIO).exp()
    return torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)


class PPO:
    """PPO's update: an Adam step on each minibatch's loss, with the gradient's norm clipped.

    `parameters` are names and tensors, as from `named_parameters()`. Those that are frozen when a
    step is taken stay as they are.
    """

    def __init__(
        self,
        parameters: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]],
        max_grad_norm: float | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self.parameters, self.max_grad_norm = dict(parameters), max_grad_norm
        self._adam = torch.optim.Adam([{"params": []}], betas=betas, fused=True)

    def step(
        self,
        loss: Callable[[Minibatch], Tensor],
        minibatches: Iterable[Minibatch],
        learning_rate: float,
    ) -> float:
        """Descend `loss(minibatch)` for each of `minibatches` in turn, and return the mean loss.

        If anything is raised, such as `FloatingPointError` for a gradient that is not finite, the
        parameters and Adam's moments are put back as they were.
        """
        learning = [value for value in self.parameters.values() if value.requires_grad]
        if not learning:
            raise ValueError("every parameter is frozen; set requires_grad on those to be trained")
        self._adam.param_groups[0].update(params=learning, lr=learning_rate)
        weights, moments = [value.detach().clone() for value in learning], self.state_dict()
        try:
            losses = [self._descend(loss(minibatch), learning) for minibatch in minibatches]
        except BaseException:
            for value, before in zip(learning, weights, strict=True):
                value.detach().copy_(before)
            self.load_state_dict(moments)
            raise
        finally:
            self._adam.zero_grad()
        return sum(losses) / max(len(losses), 1)

    def state_dict(self) -> dict[str, Tensor]:
        """Adam's moments and step counts, as `mean.NAME`, `square.NAME` and `steps.NAME`."""
        return {
            f"{_STORED_NAMES[kind]}.{name}": value.clone()
            for name, parameter in self.parameters.items()
            for kind, value in self._adam.state.get(parameter, {}).items()
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. Adam starts afresh for a parameter that it does not name."""
        restored = {}
        for name in {key.partition(".")[2] for key in state}:
            parameter = self.parameters.get(name)
            if parameter is None or state[f"mean.{name}"].shape != parameter.shape:
                raise ValueError(f"the optimiser's state is not for {', '.join(self.parameters)}")
            restored[parameter] = {
                kind: state[f"{stored}.{name}"].to(parameter.device, copy=True)
                for kind, stored in _STORED_NAMES.items()
            }
        self._adam.state.clear()
        self._adam.state.update(restored)

    def _descend(self, loss: Tensor, learning: list[Tensor]) -> float:
        gradients = torch.autograd.grad(loss, learning, materialize_grads=True)
        # One vector is clipped in a fraction of the time that `clip_grad_norm_` takes.
        joined = torch.cat([gradient.reshape(-1) for gradient in gradients])
        norm = joined.norm().item()
        if not math.isfinite(norm + loss.item()):
            raise FloatingPointError("PPO's loss or its gradient is NaN or infinite")
        if self.max_grad_norm is not None and norm > self.max_grad_norm:
            joined *= self.max_grad_norm / norm
        for value, part in zip(
            learning, joined.split_with_sizes([v.numel() for v in learning]), strict=True
        ):
            value.grad = torch.empty_like(value).copy_(part.view(value.shape))
        self._adam.step()
        return loss.item()
