"""MAML's objective: the gain and KL divergence of the adapted policies, mean over tasks."""

from collections.abc import Iterable, Sequence
from functools import reduce

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.heads import weighted_ratios
from metarl_agents.maml.inner_loop import InnerLoop, InnerStep
from metarl_agents.maml.task_params import TaskParams


class MetaObjective:
    """A function of the flat meta-parameters, around those from which `steps` were taken.

    An inner step θ′ = θ + Dg(θ), with step sizes D and Hessian H, has the Jacobian I + DH.
    With `first_order`, H is taken to be 0.
    """

    def __init__(
        self, inner: InnerLoop, steps: Sequence[InnerStep], after: Sequence[Batch]
    ) -> None:
        self._inner, self._steps, self._after = inner, steps, after
        self._low_variance = inner.config.estimator == "lvc"
        self._tasks = len(after[0].weights)
        self._adapted = steps[-1].adapted
        self._forwards = [self._adapted.forward(block.observations) for block in after]
        self._kl_hessians = [
            inner.head.fisher(forward.outputs, block.shares)
            for forward, block in zip(self._forwards, after, strict=True)
        ]

    def gain_and_kl(self, flat: Tensor) -> tuple[float, float]:
        """Adapt from `flat` on the same episodes: Σ weights × (π_new / π_old − 1), and the KL."""
        head = self._inner.head
        networks, step_sizes = self._inner.start(flat)
        for step, sizes in zip(self._steps, step_sizes, strict=False):
            sampled = step.forwards if self._low_variance else None
            networks = InnerStep(networks, head, step.blocks, sizes, sampled).adapted
        gain = kl = 0.0
        for block, (old, _) in zip(self._after, self._forwards, strict=True):
            new, _ = networks.forward(block.observations)
            weighted = weighted_ratios(head, old, new, block.actions, block.weights)
            gain += float((weighted - block.weights).sum())
            kl += float((block.shares * head.kl(old, new)).sum())
        return gain / self._tasks, kl / self._tasks

    def gradient(self) -> Tensor:
        """The meta-gradient of the gain."""
        return self._pull_back(
            self._inner.head.score(forward.outputs, block.actions, block.weights)
            for forward, block in zip(self._forwards, self._after, strict=True)
        )

    def fisher(self, vector: Tensor) -> Tensor:
        """The Hessian of the KL divergence times `vector`.

        That Hessian is JᵀMJ, with J the Jacobian of the adapted outputs and M the Hessian in them.
        """
        direction = self._push_forward(vector)
        return self._pull_back(
            kl_hessian(self._adapted.forward_change(forward, direction).outputs)
            for forward, kl_hessian in zip(self._forwards, self._kl_hessians, strict=True)
        )

    def _push_forward(self, vector: Tensor) -> TaskParams:
        """The derivative of each task's adapted parameters along `vector`."""
        config = self._inner.config
        direction, log_scales = self._inner.unpack(vector)
        for index, step in enumerate(self._steps):
            if not config.first_order:
                direction = direction.plus(step.hessian(direction, self._low_variance), step.sizes)
            if config.learn_step_sizes:
                growth = log_scales[index] * vector.new_tensor(step.sizes)
                direction = direction.plus(step.gradient, growth.tolist())
        return direction

    def _pull_back(self, at_outputs: Iterable[Tensor]) -> Tensor:
        """The flat gradient, mean over tasks, given that at each block's adapted outputs."""
        config = self._inner.config
        passes = map(self._adapted.backward, self._forwards, at_outputs)
        gradient = reduce(TaskParams.plus, (of_block for of_block, _ in passes))
        at_scales = torch.zeros_like(self._inner.params["log_step_scales"])
        for index, step in reversed(list(enumerate(self._steps))):
            if config.learn_step_sizes:
                at_scales[index] = gradient.dots(step.gradient) * at_scales.new_tensor(step.sizes)
            if not config.first_order:
                gradient = gradient.plus(
                    step.hessian(gradient.times(step.sizes), self._low_variance)
                )
        total = torch.cat([part.ravel() for part in (*gradient.summed(), at_scales)])
        return self._inner.without_fixed(total / self._tasks)
