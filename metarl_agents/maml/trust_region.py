"""The outer step: trust region policy optimisation (Schulman et al. 2015, arXiv 1502.05477)."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.heads import Product
from metarl_agents.maml.objective import MetaObjective


class Outcome(NamedTuple):
    """The new parameters, their surrogate gain and KL, and how many step lengths were refused."""

    params: Tensor
    gain: float
    kl: float
    backtracks: int


def trust_region_step(
    objective: MetaObjective, params: Tensor, max_kl: float, config: MAMLConfig
) -> Outcome:
    """A natural-gradient step from the flat `params`. If no step length helps, they stay."""
    gradient = objective.gradient()
    if not gradient.isfinite().all():
        raise FloatingPointError(
            "the meta-gradient is not finite; check the scale of the env's observations, "
            "or lower inner_step_size"
        )
    direction, curvature = conjugate_gradient(
        lambda vector: objective.fisher(vector).add_(vector, alpha=config.cg_damping),
        gradient,
        config.cg_iterations,
    )
    if curvature > 0:
        # The quadratic model of the KL divergence, ½ stepᵀ F step, reaches max_kl at this length.
        full_length = math.sqrt(2 * max_kl / curvature)
        for backtracks in range(config.line_search_steps):
            trial = params + full_length * config.backtrack_ratio**backtracks * direction
            gain, kl = objective.gain_and_kl(trial)
            if 0 < gain < math.inf and kl <= max_kl:
                return Outcome(trial, gain, kl, backtracks)
    return Outcome(params, 0.0, 0.0, config.line_search_steps)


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
