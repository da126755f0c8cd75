"""MAML's objective: adapt to each task by gradient steps, then score the adapted policies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.heads import CategoricalHead, Head, NormalHead
from metarl_agents.maml.networks import TaskNetworks
from metarl_agents.maml.policies import CategoricalMLPPolicy, MLPPolicy, Parameters


@dataclass(frozen=True)
class InnerLoop:
    """Adaptation as a differentiable function of the meta-parameters `params`.

    These are the policy's parameters and `log_step_scales` (inner steps, tensors).
    """

    policy: MLPPolicy
    config: MAMLConfig

    @property
    def head(self) -> Head:
        return CategoricalHead() if isinstance(self.policy, CategoricalMLPPolicy) else NormalHead()

    def start(self, params: Parameters) -> TaskNetworks:
        return TaskNetworks.unadapted(self.policy, params, self.config.nonlinearity)

    def step(
        self, params: Parameters, networks: TaskNetworks, batch: Batch, index: int
    ) -> TaskNetworks:
        """θ′ = θ + α ∇ Σ weights × log π for each task: inner step number `index`, from 0."""
        outputs, inputs = networks.forward(batch.observations)
        weights = batch.weights
        if batch.sampled_log_probs is not None:
            # ProMP's objective Σ weights × π / π_sampled has the same gradient, but its Hessian
            # gains Σ weights × ∇log π ∇log πᵀ: the effect of θ on which episodes are sampled.
            log_probs = self.head.log_probs(outputs, batch.actions)
            weights = weights * _ratios(log_probs, batch.sampled_log_probs, weights)
        gradient = self.head.score(outputs, batch.actions, weights)
        config = self.config
        scales = params["log_step_scales"][min(index, config.inner_steps - 1)].exp()
        size = config.inner_step_size * (1 if index == 0 else config.later_step_scale)
        return networks.stepped(inputs, gradient, size * scales, config.first_order)

    def adapted(self, params: Parameters, batches: Sequence[Batch]) -> TaskNetworks:
        networks = self.start(params)
        for index, batch in enumerate(batches):
            networks = self.step(params, networks, batch, index)
        return networks


@dataclass(frozen=True)
class MetaObjective:
    """TRPO's surrogate gain and KL divergence on the episodes after adaptation, mean over tasks."""

    inner: InnerLoop
    before: Sequence[Batch]
    after: Batch

    def outputs(self, params: Parameters) -> Tensor:
        return self.inner.adapted(params, self.before).forward(self.after.observations)[0]

    def gain(self, old: Tensor, new: Tensor) -> Tensor:
        """Σ weights × (π_new / π_old − 1), which is 0 where they are the same."""
        head, batch = self.inner.head, self.after
        log_probs = (head.log_probs(outputs, batch.actions) for outputs in (new, old))
        return (batch.weights * (_ratios(*log_probs, batch.weights) - 1)).sum() / len(new)

    def gain_gradient(self, outputs: Tensor) -> Tensor:
        return self.inner.head.score(outputs, self.after.actions, self.after.weights / len(outputs))

    def kl(self, old: Tensor, new: Tensor) -> Tensor:
        return (self.after.shares * self.inner.head.kl(old, new)).sum() / len(new)

    def kl_hessian(self, outputs: Tensor) -> Callable[[Tensor], Tensor]:
        return self.inner.head.fisher(outputs, self.after.shares / len(outputs))


def _ratios(log_probs: Tensor, old_log_probs: Tensor, weights: Tensor) -> Tensor:
    # The ratio of an action never taken can overflow, and 0 × ∞ is not 0.
    return torch.where(weights != 0, log_probs - old_log_probs, 0).exp()
