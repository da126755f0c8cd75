"""Proximal policy optimisation: Schulman et al. 2017 (arXiv 1707.06347)."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.optim.adam import adam

Minibatch = TypeVar("Minibatch")

_MAX_LOG_RATIO = 20.0  # far outside any clip range, and its exponential is finite in float32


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
        self.parameters = dict(parameters)
        self.max_grad_norm, self.betas = max_grad_norm, betas
        self._state: dict[str, Tensor] = {}
        for name, value in self.parameters.items():
            self._state[f"mean.{name}"] = torch.zeros_like(value)
            self._state[f"square.{name}"] = torch.zeros_like(value)
            self._state[f"steps.{name}"] = torch.zeros((), device="cpu")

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
        learning = {name: value for name, value in self.parameters.items() if value.requires_grad}
        if not learning:
            raise ValueError("every parameter is frozen; set requires_grad on those to be trained")
        changing = [*learning.values(), *self._state.values()]
        before = [value.detach().clone() for value in changing]
        try:
            losses = [self._descend(loss(each), learning, learning_rate) for each in minibatches]
        except BaseException:
            with torch.no_grad():
                for value, old in zip(changing, before, strict=True):
                    value.copy_(old)
            raise
        return sum(losses) / max(len(losses), 1)

    def state_dict(self) -> dict[str, Tensor]:
        """Adam's moments and step counts, as `mean.NAME`, `square.NAME` and `steps.NAME`."""
        return {key: value.cpu().clone() for key, value in self._state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. An empty one starts Adam afresh."""
        shapes = {key: getattr(value, "shape", None) for key, value in state.items()}
        if state and shapes != {key: value.shape for key, value in self._state.items()}:
            raise ValueError(f"the optimiser's state is not for {', '.join(self.parameters)}")
        for key, value in self._state.items():
            value.copy_(state[key]) if state else value.zero_()

    def _descend(self, loss: Tensor, learning: dict[str, Tensor], learning_rate: float) -> float:
        parameters = list(learning.values())
        gradients = list(torch.autograd.grad(loss, parameters, materialize_grads=True))
        norm = torch.cat([gradient.reshape(-1) for gradient in gradients]).norm()
        if not (norm + loss.detach()).isfinite():
            raise FloatingPointError("PPO's loss or its gradient is NaN or infinite")
        if self.max_grad_norm is not None and norm > self.max_grad_norm:
            gradients = [gradient * (self.max_grad_norm / norm) for gradient in gradients]
        means, squares, steps = (
            [self._state[f"{kind}.{name}"] for name in learning]
            for kind in ("mean", "square", "steps")
        )
        # The function, because making a `torch.optim.Adam` imports torch's compiler: a second.
        with torch.no_grad():
            adam(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                foreach=True,
                amsgrad=False,
                beta1=self.betas[0],
                beta2=self.betas[1],
                lr=learning_rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
        return loss.item()
