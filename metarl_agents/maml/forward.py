"""Each task's policy run on its own steps: log-probabilities, gradients and KL divergences."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.low_rank import LowRank
from metarl_agents.maml.per_task import GradientHooks, TaskPolicies
from metarl_agents.rl.distributions import NEVER
from metarl_agents.rl.outputs import Choices, Gaussian, Outputs
from metarl_agents.rl.trpo import Surrogate

_MOST_SHORTENINGS = 30


class ForwardPass:
    """`policies` on the steps of `batch`.

    With `low_rank`, the gradient of a matrix may come as a `LowRank`, which can only be scaled.
    """

    def __init__(self, policies: TaskPolicies, batch: Batch, low_rank: bool = False) -> None:
        if batch.partial:
            # A share of the steps is good enough for derivatives, but must not move the values.
            moved = {k: policies.per_task(k) for k in (*policies.adapted, *policies.factors)}
            moved = {k: batch.played_by.per_task(k) + (v - v.detach()) for k, v in moved.items()}
            policies = replace(policies, adapted=moved, factors={})
        self.policies, self.batch, self._low_rank = policies, batch, low_rank
        self._hooks = GradientHooks(policies.count)
        self.outputs = batch.network.run(
            policies, batch.observations, batch.masks, batch.actions, self._hooks
        )

    @cached_property
    def log_probs(self) -> Tensor:
        """log π(action | observation) for every step, (tasks, steps)."""
        return self.outputs.log_prob(self.batch.actions)

    def gradient(self, objective: Tensor, first_order: bool = False) -> dict[str, Any]:
        """By name, each task's gradient (tasks, …) of an `objective` that is summed over tasks."""
        every = self._hooks.gradients(objective, self.policies.differentiable and not first_order)
        written = LowRank.cheapest if self._low_rank else LowRank.written_out
        gradients = {name: every[name] for name in self.policies.adapting}
        return {k: written(v) if isinstance(v, LowRank) else v for k, v in gradients.items()}

    def surrogate(self, share: float) -> Surrogate:
        """These steps for TRPO, each task counting for `share`."""
        weights, shares = self.batch.outer_weights * share, self.batch.shares * share
        return Surrogate(self.log_probs, weights, self.outputs, shares)

    def towards_random_play(self, share: float, bonus: float) -> Surrogate:
        """The same KL divergence, but the gain is −`bonus` × that between π and random play.

        That is uniform among the legal actions, or standard normal. Each divergence is taken in the
        direction whose gradient stays bounded as π becomes sure.
        """
        outputs, shares = self.outputs, self.batch.shares * share
        if isinstance(outputs, Choices):
            gains = outputs.log_probs.where(outputs.log_probs > NEVER / 2, 0).mean(-1)
        elif isinstance(outputs, Gaussian):
            squares = outputs.mean.square() + (2 * outputs.log_std).exp()
            gains = (outputs.log_std - squares / 2).mean(-1)
        else:
            gains, bonus = outputs.log_probs, 0.0
        # TRPO's gain is Σ weights × (exp(change) − 1), which is the change to first order.
        return Surrogate(gains, bonus * shares, outputs, shares)

    def kl_from(self, old: Outputs) -> Tensor:
        """Each task's mean KL divergence, (tasks,)."""
        return (self.batch.shares * old.kl(self.outputs)).sum(-1)  # type: ignore[arg-type]

    @torch.no_grad()
    def moved_within(self, changes: Mapping[str, Tensor], max_kl: float) -> TaskPolicies:
        """The policies after `changes`, which each task shortens until its KL is `max_kl`."""
        lengths = self.batch.shares.new_ones(self.policies.count)
        axes = {name: [1] * self.policies.shared[name].ndim for name in changes}
        for _ in range(_MOST_SHORTENINGS):
            moved = self.policies.moved({k: lengths.view(-1, *axes[k]) * changes[k] for k in axes})
            kl = ForwardPass(moved, self.batch).kl_from(self.outputs).nan_to_num(torch.inf)
            if (kl <= max_kl).all():
                break
            lengths = lengths.where(kl <= max_kl, lengths * (max_kl / kl).sqrt().clamp(0.1, 0.9))
        return moved
