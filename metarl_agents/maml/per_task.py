"""One policy for each task: the same module, with parameters that each task has adapted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch
from metarl_agents.maml.low_rank import LowRank
from metarl_agents.rl.distributions import NEVER
from metarl_agents.rl.outputs import Choices, Outputs
from metarl_agents.rl.trpo import Surrogate

if TYPE_CHECKING:
    from metarl_agents.maml.network import Network

Changes = Mapping[str, Any]
"""By name, a tensor (tasks, …) of a parameter's shape, or a `LowRank`."""

_MOST_SHORTENINGS = 30


@dataclass(frozen=True)
class TaskPolicies:
    """A parameter is its `own` value (tasks, …) or else the `shared` one, plus any `factors`.

    Only if `differentiable` are they functions of the meta-parameters, to autograd.
    """

    network: "Network"
    count: int
    adapting: tuple[str, ...]
    shared: dict[str, Tensor]
    differentiable: bool = False
    own: Mapping[str, Tensor] = field(default_factory=dict)
    factors: Mapping[str, tuple[LowRank, ...]] = field(default_factory=dict)

    @property
    def like(self) -> Tensor:
        """A tensor of the network's dtype and device."""
        return self.shared[self.adapting[0]]

    def on(self, batch: Batch) -> "Pass":
        """Run each task's policy on its steps of `batch`."""
        if not batch.partial:
            return Pass(self, batch)
        # A share of the steps is good enough for derivatives, but must not move the values.
        own = {name: self.per_task(name) for name in (*self.own, *self.factors)}
        own = {k: batch.played_by.per_task(k) + (v - v.detach()) for k, v in own.items()}
        return Pass(replace(self, own=own, factors={}), batch)

    def moved(self, changes: Changes) -> "TaskPolicies":
        own, factors = dict(self.own), dict(self.factors)
        for name, change in changes.items():
            if isinstance(change, LowRank):
                factors[name] = (*factors.get(name, ()), change)
            else:
                own[name] = own.get(name, self.shared[name]) + change
        return replace(self, own=own, factors=factors)

    def per_task(self, name: str, taps: "Taps | None" = None) -> Tensor:
        """The parameter written out for each task, (tasks, …)."""
        value = self.own.get(name, self.shared[name]).expand(self.count, *self.shared[name].shape)
        for step in self.factors.get(name, ()):
            value = value + step.written_out()
        return value if taps is None or name not in self.adapting else taps.parameter(name, value)

    def __getitem__(self, tasks: Any) -> "TaskPolicies":
        """Those of some tasks, by a slice or an array of indices."""
        return replace(
            self,
            count=len(range(self.count)[tasks] if isinstance(tasks, slice) else tasks),
            own={name: value[tasks] for name, value in self.own.items()},
            factors={k: tuple(step[tasks] for step in v) for k, v in self.factors.items()},
        )


class Taps:
    """The tensors of a forward pass at which autograd gives each task's own gradient."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._tensors: dict[str, Tensor] = {}
        self._inputs: dict[str, Tensor] = {}
        self.by_output = False

    def parameter(self, name: str, value: Tensor) -> Tensor:
        self._tensors[name] = value if value.requires_grad else value.detach().requires_grad_()
        return self._tensors[name]

    def layer(self, name: str, inputs: Tensor, sums: Tensor) -> Tensor:
        self._inputs[name] = inputs[0] if self.by_output and inputs.ndim == 3 else inputs
        return self.parameter(name, sums if sums.ndim == 3 else sums.expand(self.count, -1, -1))

    def gradients(self, objective: Tensor, keep: bool) -> dict[str, Any]:
        """By name. With `keep`, they can be differentiated again."""

        def grad(of: Tensor, at: Any) -> Any:
            return torch.autograd.grad(of, at, None, True, keep, materialize_grads=True)

        taps = list(self._tensors.values())
        if not self.by_output:
            found: dict[str, Any] = dict(zip(self._tensors, grad(objective, taps), strict=True))
        else:
            at_logits = grad(objective, self._logits)[0].transpose(0, 1)
            deltas = (at_logits.bmm(each.transpose(0, 1)) for each in grad(self._units, taps))
            found = {k: v.transpose(0, 1) for k, v in zip(self._tensors, deltas, strict=True)}
        for layer, inputs in self._inputs.items():
            weight = LowRank(found[layer], inputs if keep else inputs.detach())
            found |= {f"{layer}.weight": weight, f"{layer}.bias": replace(weight, bias=True)}
        return found

    def for_each_output(self, outputs: int) -> None:
        """Tasks with the same weights and rows differ only in their gradient at the logits.

        So a copy of the pass for each logit gives a Jacobian that serves every task.
        """
        self.by_output, self._tasks, self.count = True, self.count, outputs

    def logits(self, copies: Tensor) -> Tensor:
        if not self.by_output:
            return copies
        self._units = copies.diagonal(0, 0, 2).sum()
        self._logits = copies[0].expand(self._tasks, -1, -1)
        return self._logits


class Pass:
    """Each task's policy, run on its own steps."""

    def __init__(self, policies: TaskPolicies, batch: Batch) -> None:
        self.policies, self.batch, self._taps = policies, batch, Taps(policies.count)
        self.outputs = policies.network.run(
            policies, batch.observations, batch.masks, batch.actions, self._taps
        )

    @cached_property
    def log_probs(self) -> Tensor:
        """log π(action | observation) for every step, (tasks, steps)."""
        return self.outputs.log_prob(self.batch.actions)

    def gradient(
        self, objective: Tensor, first_order: bool = False, low_rank: bool = False
    ) -> dict[str, Any]:
        """By name, each task's gradient (tasks, …) of an `objective` that is summed over tasks.

        With `low_rank`, a matrix may come as a `LowRank`, which can only be scaled.
        """
        found = self._taps.gradients(objective, self.policies.differentiable and not first_order)
        written = LowRank.cheapest if low_rank else LowRank.written_out
        gradients = {name: found[name] for name in self.policies.adapting}
        return {k: written(v) if isinstance(v, LowRank) else v for k, v in gradients.items()}

    def surrogate(self, share: float) -> Surrogate:
        """These steps for TRPO, each task counting for `share`."""
        weights, shares = self.batch.outer_weights * share, self.batch.shares * share
        return Surrogate(self.log_probs, weights, self.outputs, shares)

    def exploration(self, share: float, bonus: float) -> Surrogate:
        """The same KL, but the gain is `bonus` × the mean log-probability of the actions."""
        table, shares = self.outputs[0], self.batch.shares * share
        if not isinstance(self.outputs, Choices):
            return Surrogate(table, table.new_zeros(()), self.outputs, shares)
        weights = (table > NEVER / 2) * shares.unsqueeze(-1) * (bonus / table.shape[-1])
        return Surrogate(table, weights, self.outputs, shares)

    def kl_from(self, old: Outputs) -> Tensor:
        """Each task's mean KL divergence, (tasks,)."""
        return (self.batch.shares * old.kl(self.outputs)).sum(-1)  # type: ignore[arg-type]

    @torch.no_grad()
    def moved_within(self, changes: Changes, max_kl: float) -> TaskPolicies:
        """The policies after `changes`, which each task shortens until its KL is `max_kl`."""
        lengths = self.batch.shares.new_ones(self.policies.count)
        for _ in range(_MOST_SHORTENINGS):
            axes = {name: [1] * self.policies.shared[name].ndim for name in changes}
            moved = self.policies.moved(
                {k: lengths.view(-1, *axes[k]) * changes[k] for k in changes}
            )
            kl = moved.on(self.batch).kl_from(self.outputs).nan_to_num(torch.inf)
            if (kl <= max_kl).all():
                break
            lengths = lengths.where(kl <= max_kl, lengths * (max_kl / kl).sqrt().clamp(0.1, 0.9))
        return moved
