"""MAML's objective: the gain and KL divergence of the adapted policies, mean over tasks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.heads import Head, weighted_ratios
from metarl_agents.maml.inner_loop import InnerLoop, InnerStep
from metarl_agents.maml.networks import TaskNetworks
from metarl_agents.maml.task_params import TaskParams


class Surrogate:
    """TRPO's gain and KL divergence for each task, on episodes that `networks` played."""

    def __init__(self, networks: TaskNetworks, head: Head, blocks: Sequence[Batch]) -> None:
        self._networks, self._head, self._blocks = networks, head, blocks
        self._forwards = [networks.forward(block.observations) for block in blocks]
        self._kl_hessians = [
            head.fisher(forward.outputs, block.shares)
            for forward, block in zip(self._forwards, blocks, strict=True)
        ]

    def gain_and_kl(self, networks: TaskNetworks) -> Tensor:
        """Σ weights × (π_new / π_old − 1) and KL(π_old ‖ π_new), summed over tasks."""
        sums = []
        for block, (old, _) in zip(self._blocks, self._forwards, strict=True):
            new, _ = networks.forward(block.observations)
            gain = (
                weighted_ratios(self._head, old, new, block.actions, block.weights) - block.weights
            )
            sums.append(torch.stack([gain.sum(), (block.shares * self._head.kl(old, new)).sum()]))
        return reduce(torch.add, sums)

    def gradient(self) -> TaskParams:
        return self._backward(
            self._head.score(forward.outputs, block.actions, block.weights)
            for forward, block in zip(self._forwards, self._blocks, strict=True)
        )

    def fisher(self, direction: TaskParams) -> TaskParams:
        """The KL's Hessian times `direction`: JᵀMJ, with M its Hessian in the outputs."""
        return self._backward(
            kl_hessian(self._networks.forward_change(forward, direction).outputs)
            for forward, kl_hessian in zip(self._forwards, self._kl_hessians, strict=True)
        )

    def _backward(self, at_outputs: Iterable[Tensor]) -> TaskParams:
        passes = map(self._networks.backward, self._forwards, at_outputs)
        return reduce(TaskParams.plus, (gradient for gradient, _ in passes))


class MetaObjective:
    """A function of the flat meta-parameters, around those from which `steps` were taken.

    `after` holds the episodes played after each step that is scored, by index, the last included.
    The index −1 stands for the policy before adaptation.
    An inner step θ′ = θ + Dg(θ), with step sizes D and Hessian H, has the Jacobian I + DH.
    With `first_order`, H is taken to be 0.
    """

    def __init__(
        self, inner: InnerLoop, steps: Sequence[InnerStep], after: Mapping[int, Sequence[Batch]]
    ) -> None:
        self._inner, self._steps = inner, steps
        self._low_variance = inner.config.estimator == "lvc"
        self._surrogates = {n: Surrogate(steps[n].adapted, inner.head, after[n]) for n in after}
        if inner.config.limit_initial_kl:
            # Adapted policies that are all but deterministic would otherwise let it go anywhere.
            no_gain = [replace(b, weights=torch.zeros_like(b.weights)) for b in steps[0].blocks]
            self._surrogates[-1] = Surrogate(steps[0].networks, inner.head, no_gain)
        self._terms = len(steps[0].blocks[0].weights) * len(after)

    def gain_and_kl(self, flat: Tensor) -> tuple[float, float]:
        """Adapt from `flat` on the same episodes, and compare with the policies that played."""
        networks, step_sizes = self._inner.start(flat)
        depths = {-1: networks}
        for index, step in enumerate(self._steps):
            sampled = step.forwards if self._low_variance else None
            retaken = InnerStep(networks, self._inner.head, step.blocks, next(step_sizes), sampled)
            networks = depths[index] = retaken.adapted
        sums = [term.gain_and_kl(depths[n]) for n, term in self._surrogates.items()]
        gain, kl = (reduce(torch.add, sums) / self._terms).tolist()
        return gain, kl

    def gradient(self) -> Tensor:
        """The meta-gradient of the gain."""
        return self._pull_back({n: term.gradient() for n, term in self._surrogates.items()})

    def fisher(self, vector: Tensor) -> Tensor:
        """The Hessian of the KL divergence times `vector`."""
        config = self._inner.config
        direction, log_scales = self._inner.unpack(vector)
        depths = {-1: direction}
        for index, step in enumerate(self._steps):
            if not config.first_order:
                direction = direction.plus(step.hessian(direction, self._low_variance), step.sizes)
            if config.learn_step_sizes:
                growth = log_scales[index] * vector.new_tensor(step.sizes)
                direction = direction.plus(step.gradient, growth.tolist())
            depths[index] = direction
        return self._pull_back({n: term.fisher(depths[n]) for n, term in self._surrogates.items()})

    def _pull_back(self, after: Mapping[int, TaskParams]) -> Tensor:
        """The flat gradient, given those at each task's parameters after the scored steps."""
        config = self._inner.config
        gradient = after[len(self._steps) - 1]
        at_scales = torch.zeros_like(self._inner.params["log_step_scales"])
        for index, step in reversed(list(enumerate(self._steps))):
            if config.learn_step_sizes:
                at_scales[index] = gradient.dots(step.gradient) * at_scales.new_tensor(step.sizes)
            if not config.first_order:
                scaled = gradient.times(step.sizes)
                gradient = gradient.plus(step.hessian(scaled, self._low_variance))
            if index - 1 in after:
                gradient = gradient.plus(after[index - 1])
        total = torch.cat([part.ravel() for part in (*gradient.summed(), at_scales)])
        return self._inner.without_fixed(total / self._terms)
