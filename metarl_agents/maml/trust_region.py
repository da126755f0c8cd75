"""The outer step: trust region policy optimisation (Schulman et al. 2015, arXiv 1502.05477)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.objective import MetaObjective
from metarl_agents.maml.policies import Parameters

Product = Callable[[Tensor], Tensor]


class Outcome(NamedTuple):
    """The new parameters, their surrogate gain and KL, and how many step lengths were refused."""

    params: Parameters
    gain: float
    kl: float
    backtracks: int


def trust_region_step(objective: MetaObjective, params: Parameters, config: MAMLConfig) -> Outcome:
    """Step those of `params` that require gradients. If no step length helps, they stay."""
    old, gradient, fisher = linearise(objective, params)
    if not gradient.isfinite().all():
        raise FloatingPointError(
            "the meta-gradient is not finite; check the scale of the env's observations, "
            "or lower inner_step_size"
        )
    direction, curvature = conjugate_gradient(
        lambda vector: fisher(vector).add_(vector, alpha=config.cg_damping),
        gradient,
        config.cg_iterations,
    )
    if curvature > 0:
        # The quadratic model of the KL divergence, ½ stepᵀ F step, reaches max_kl at this length.
        full_length = math.sqrt(2 * config.max_kl / curvature)
        learned = _learned(params)
        changes = dict(zip(learned, _split(direction, list(learned.values())), strict=True))
        with torch.no_grad():
            for backtracks in range(config.line_search_steps):
                length = full_length * config.backtrack_ratio**backtracks
                moved = {name: learned[name] + length * changes[name] for name in learned}
                trial = {**params, **moved}
                new = objective.outputs(trial)
                gain, kl = float(objective.gain(old, new)), float(objective.kl(old, new))
                if 0 < gain < math.inf and kl <= config.max_kl:
                    return Outcome(trial, gain, kl, backtracks)
    return Outcome(params, 0.0, 0.0, config.line_search_steps)


def linearise(objective: MetaObjective, params: Parameters) -> tuple[Tensor, Tensor, Product]:
    """The adapted outputs, the flat meta-gradient, and multiplication by the Fisher matrix.

    With J the Jacobian of the outputs and M the Hessian of the KL divergence in the outputs, the
    Fisher matrix is JᵀMJ. The gradient Jᵀu is linear in u, so differentiating it by u gives Jv.
    """
    leaves = list(_learned(params).values())
    outputs = objective.outputs(params)
    old = outputs.detach()
    at_outputs = objective.gain_gradient(old).requires_grad_()
    gradients = torch.autograd.grad(outputs, leaves, at_outputs, create_graph=True)
    kl_hessian = objective.kl_hessian(old)

    def fisher(vector: Tensor) -> Tensor:
        parts = _split(vector, leaves)
        (change,) = torch.autograd.grad(gradients, at_outputs, parts, retain_graph=True)
        return _flat(torch.autograd.grad(outputs, leaves, kl_hessian(change), retain_graph=True))

    return old, _flat(gradients).detach(), fisher


def conjugate_gradient(product: Product, target: Tensor, iterations: int) -> tuple[Tensor, float]:
    """An approximate solution x of Ax = `target` for a positive definite A, and xᵀAx."""
    solution, residual, direction = torch.zeros_like(target), target.clone(), target.clone()
    error = first_error = float(residual @ residual)
    curvature = 0.0
    for _ in range(iterations):
        if error <= 1e-10 * first_error:
            break
        image = product(direction)
        along = float(direction @ image)
        if not 0 < along < math.inf:
            break
        length = error / along
        solution.add_(direction, alpha=length)
        residual.sub_(image, alpha=length)
        curvature += length * error  # The directions are conjugate, so their shares of xᵀAx add.
        error, previous = float(residual @ residual), error
        direction = residual.add(direction, alpha=error / previous)
    return solution, curvature


def _learned(params: Parameters) -> dict[str, Tensor]:
    return {name: value for name, value in params.items() if value.requires_grad}


def _flat(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _split(vector: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = vector.split_with_sizes([tensor.numel() for tensor in like])
    return [part.view_as(tensor) for part, tensor in zip(parts, like, strict=True)]
