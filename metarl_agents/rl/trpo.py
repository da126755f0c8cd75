"""Trust region policy optimisation: Schulman et al. 2015 (arXiv 1502.05477)."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import Distribution

from metarl_agents.rl.outputs import Choices, Outputs, outputs_of

Product = Callable[[Tensor], Tensor]


class Surrogate(NamedTuple):
    """A part of the objective Σ weights × π / π_old, and of the constraint Σ shares × KL.

    `log_probs` are computed from `outputs`.
    """

    log_probs: Tensor
    weights: Tensor
    outputs: Outputs
    shares: Tensor

    @classmethod
    def of(cls, distribution: Distribution, actions: Tensor, advantages: Tensor) -> "Surrogate":
        """The means over steps, for `actions` (steps, …) and `advantages` (steps,)."""
        shares = torch.full_like(advantages, 1 / len(advantages))
        outputs = outputs_of(distribution, actions)
        actions = actions.reshape(len(actions), -1)
        if isinstance(outputs, Choices):
            parts, width = actions.shape[1], outputs.log_probs.shape[1]
            choices = getattr(distribution, "choices", (width // parts,) * parts)
            actions = (actions + actions.new_tensor([0, *choices[:-1]]).cumsum(0)).long()[:, None]
        return cls(outputs.log_prob(actions).view_as(shares), shares * advantages, outputs, shares)

    def detached(self) -> "Surrogate":
        outputs = type(self.outputs)(*(part.detach() for part in self.outputs))
        return self._replace(log_probs=self.log_probs.detach(), outputs=outputs)

    def objective(self) -> Tensor:
        """Has the gain's gradient where π is π_old."""
        return (self.weights * self.log_probs).sum()

    def kl(self, new: Outputs) -> Tensor:
        return (self.shares * self.outputs.kl(new)).sum()  # type: ignore[arg-type]


Block = Callable[[], Iterable[Surrogate]]
"""Computes some of the surrogates from the parameters as they are."""


class Outcome(NamedTuple):
    """The surrogate gain and KL divergence of a step, and how many lengths were refused."""

    gain: float
    kl: float
    backtracks: int


def trpo_step(
    parameters: Iterable[Tensor],
    blocks: Sequence[Block],
    max_kl: float = 0.01,
    *,
    cg_iterations: int = 10,
    cg_damping: float = 1e-3,
    line_search_steps: int = 15,
    backtrack_ratio: float = 0.8,
    fisher_blocks: Sequence[Block] = (),
) -> Outcome:
    """Move `parameters` along the natural gradient, in place. If no length helps, they stay.

    Args:
        parameters: Those that are frozen are left alone.
        blocks: The objective, in one piece or in several that each fit the cache. At their first
            call the parameters are those that played. The line search calls them under `no_grad`.
        fisher_blocks: The same on fewer steps, for a cheaper Fisher matrix.
    """
    learning = [parameter for parameter in parameters if parameter.requires_grad]

    def prepared(block: Block) -> tuple[list[Surrogate], Tensor, Fisher | None]:
        terms = list(block())
        fisher = None if fisher_blocks else Fisher(terms, learning)
        gradient = (
            _gradient(map(Surrogate.objective, terms), learning)
            if fisher is None
            else fisher.gradient
        )
        return [term.detached() for term in terms], gradient, fisher

    old, gradients, fishers = zip(*map(prepared, blocks), strict=True)
    gradient = reduce(torch.add, gradients)
    if not gradient.isfinite().all():
        raise FloatingPointError(
            "the policy gradient is not finite; check the scale of the env's observations, "
            "or lower the step size"
        )
    if fisher_blocks:
        fishers = tuple(Fisher(block(), learning) for block in fisher_blocks)

    def product(vector: Tensor) -> Tensor:
        images = (fisher.times(vector) for fisher in fishers)
        return reduce(torch.add, images, cg_damping * vector)

    def square(vector: Tensor) -> float:
        return sum((f.square(vector) for f in fishers), cg_damping * float(vector @ vector))

    direction, curvature = conjugate_gradient(product, gradient, cg_iterations, square)
    start, fishers = _flat(learning).detach(), ()
    try:
        for backtracks in range(line_search_steps if curvature > 0 else 0):
            # The quadratic model of the KL divergence, ½ stepᵀ F step, is max_kl at full length.
            length = math.sqrt(2 * max_kl / curvature) * backtrack_ratio**backtracks
            _assign(learning, start + length * direction)
            gain, kl = map(sum, zip(*map(gain_and_kl, old, blocks), strict=True))
            if 0 < gain < math.inf and kl <= max_kl:
                start = _flat(learning).detach()
                return Outcome(gain, kl, backtracks)
    finally:
        _assign(learning, start)
    return Outcome(0.0, 0.0, line_search_steps)


@torch.no_grad()
def gain_and_kl(old: Iterable[Surrogate], block: Block) -> tuple[float, float]:
    """Σ weights × (π / π_old − 1), and Σ shares × KL(π_old ‖ π)."""
    gain = kl = 0.0
    for before, after in zip(old, block(), strict=True):
        log_ratios = torch.where(before.weights != 0, after.log_probs - before.log_probs, 0)
        gain += float((before.weights * log_ratios.expm1()).sum())
        kl += float(before.kl(after.outputs))
    return gain, kl


class Fisher:
    """The Hessian of the KL divergence in the flattened `parameters`: F = Jᵀ M J.

    J is the Jacobian of the outputs and M the KL's Hessian in them, which is diagonal. Jv is the
    derivative of Jᵀu in u, which takes about half the work of differentiating the KL twice.
    With the objective's gradient in the outputs as u, Jᵀu is the policy `gradient` too.
    """

    def __init__(self, terms: Iterable[Surrogate], parameters: Sequence[Tensor]) -> None:
        self._parameters = parameters
        self._outputs: list[Tensor] = []
        self._metrics: list[Tensor] = []
        self._probes: list[Tensor] = []
        for term in terms:
            free = type(term.outputs)(*(part.detach().requires_grad_() for part in term.outputs))
            slopes = torch.autograd.grad(term.detached().kl(free), free, create_graph=True)
            for part, leaf, slope in zip(term.outputs, free, slopes, strict=True):
                if part.requires_grad:
                    (probe,) = torch.autograd.grad(
                        term.objective(), part, None, True, materialize_grads=True
                    )
                    self._outputs.append(part)
                    self._probes.append(probe.detach().requires_grad_())
                    self._metrics += torch.autograd.grad(slope.sum(), leaf, retain_graph=True)
        self._pulled = _gradient(self._outputs, parameters, self._probes, create_graph=True)
        self.gradient = self._pulled.detach()

    def times(self, vector: Tensor) -> Tensor:
        """Fv."""
        weighted = list(map(torch.mul, self._metrics, self._pushed(vector)))
        return _gradient(self._outputs, self._parameters, weighted, retain_graph=True)

    def square(self, vector: Tensor) -> float:
        """vᵀFv, for half the work."""
        pairs = zip(self._metrics, self._pushed(vector), strict=True)
        return sum(float((metric * change.square()).sum()) for metric, change in pairs)

    def _pushed(self, vector: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(self._pulled, self._probes, vector, True, materialize_grads=True)


def conjugate_gradient(
    product: Product, target: Tensor, iterations: int, square: Callable[[Tensor], float]
) -> tuple[Tensor, float]:
    """An approximate solution x of Ax = `target` for a positive definite A, and xᵀAx.

    `product(v)` is Av, and `square(v)` is vᵀAv, which is all that the last iteration needs.
    """
    solution, residual, direction = torch.zeros_like(target), target.clone(), target.clone()
    error = first_error = float(residual @ residual)
    curvature = 0.0
    for left in reversed(range(iterations)):
        if error <= 1e-10 * first_error:
            break
        image = product(direction) if left else residual
        along = float(direction @ image) if left else square(direction)
        if not 0 < along < math.inf:
            break
        length = error / along
        solution.add_(direction, alpha=length)
        residual.sub_(image, alpha=length)
        curvature += length * error  # The directions are conjugate, so their shares of xᵀAx add.
        error, previous = float(residual @ residual), error
        direction = residual.add(direction, alpha=error / previous)
    return solution, curvature


def _gradient(
    outputs: Iterable[Tensor],
    inputs: Sequence[Tensor],
    at: Sequence[Tensor] | None = None,
    **how: Any,
) -> Tensor:
    return _flat(torch.autograd.grad([*outputs], inputs, at, materialize_grads=True, **how))


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


@torch.no_grad()
def _assign(parameters: Sequence[Tensor], flat: Tensor) -> None:
    for parameter, part in zip(
        parameters, flat.split_with_sizes([p.numel() for p in parameters]), strict=True
    ):
        parameter.copy_(part.view(parameter.shape))
