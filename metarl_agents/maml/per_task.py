"""The parameters of one policy for each task, and each task's own gradient in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from metarl_agents.maml.low_rank import LowRank


@dataclass(frozen=True)
class TaskPolicies:
    """A parameter is its `adapted` value (tasks, …) or else the `shared` one, plus any `factors`.

    Only if `differentiable` are they functions of the meta-parameters, to autograd.
    """

    count: int
    adapting: tuple[str, ...]
    shared: dict[str, Tensor]
    differentiable: bool = False
    adapted: Mapping[str, Tensor] = field(default_factory=dict)
    factors: Mapping[str, tuple[LowRank, ...]] = field(default_factory=dict)

    @property
    def like(self) -> Tensor:
        """A tensor of the network's dtype and device."""
        return self.shared[self.adapting[0]]

    def moved(self, changes: Mapping[str, Tensor | LowRank]) -> "TaskPolicies":
        """These policies plus `changes`: by name, a tensor (tasks, …) of the parameter's shape."""
        adapted, factors = dict(self.adapted), dict(self.factors)
        for name, change in changes.items():
            change = change if self.differentiable else change.detach()
            if isinstance(change, LowRank):
                factors[name] = (*factors.get(name, ()), change)
            else:
                adapted[name] = adapted.get(name, self.shared[name]) + change
        return replace(self, adapted=adapted, factors=factors)

    def per_task(self, name: str, hooks: "GradientHooks | None" = None) -> Tensor:
        """The parameter written out for each task, (tasks, …)."""
        shared = self.shared[name]
        value = self.adapted.get(name, shared).expand(self.count, *shared.shape)
        for step in self.factors.get(name, ()):
            value = value + step.written_out()
        return hooks.parameter(name, value) if hooks and name in self.adapting else value

    def __getitem__(self, tasks: Any) -> "TaskPolicies":
        """Those of some tasks, by a slice or an array of indices."""
        return replace(
            self,
            count=len(range(self.count)[tasks] if isinstance(tasks, slice) else tasks),
            adapted={name: value[tasks] for name, value in self.adapted.items()},
            factors={k: tuple(step[tasks] for step in v) for k, v in self.factors.items()},
        )


class GradientHooks:
    """The tensors of a forward pass at which autograd gives each task's own gradient."""

    def __init__(self, count: int) -> None:
        self._tasks = self._copies = count
        self._tensors: dict[str, Tensor] = {}
        self._inputs: dict[str, Tensor] = {}
        self._by_output = False

    def parameter(self, name: str, value: Tensor) -> Tensor:
        self._tensors[name] = value if value.requires_grad else value.detach().requires_grad_()
        return self._tensors[name]

    def layer(self, name: str, inputs: Tensor, sums: Tensor) -> Tensor:
        self._inputs[name] = inputs[0] if self._by_output and inputs.ndim == 3 else inputs
        return self.parameter(name, sums if sums.ndim == 3 else sums.expand(self._copies, -1, -1))

    def gradients(self, objective: Tensor, create_graph: bool) -> dict[str, Any]:
        """By name. That of a `layer`'s weight is a `LowRank`."""

        def grad(of: Tensor, at: Any) -> Any:
            return torch.autograd.grad(of, at, None, True, create_graph, materialize_grads=True)

        hooked = list(self._tensors.values())
        if self._by_output:
            at_logits = grad(objective, self._logits)[0].transpose(0, 1)
            jacobians = (part.transpose(0, 1) for part in grad(self._units, hooked))
            parts = [at_logits.bmm(jacobian).transpose(0, 1) for jacobian in jacobians]
        else:
            parts = grad(objective, hooked)
        gradients: dict[str, Any] = dict(zip(self._tensors, parts, strict=True))
        for layer, inputs in self._inputs.items():
            deltas, rows = gradients[layer], inputs if create_graph else inputs.detach()
            gradients |= {f"{layer}.weight": LowRank(deltas, rows), f"{layer}.bias": deltas.sum(1)}
        return gradients

    def for_each_output(self, outputs: int) -> None:
        """Tasks with the same weights and rows differ only in their gradient at the logits.

        So a copy of the pass for each logit gives a Jacobian that serves every task.
        """
        self._by_output, self._copies = True, outputs

    def logits(self, copies: Tensor) -> Tensor:
        if not self._by_output:
            return copies
        self._units = copies.diagonal(0, 0, 2).sum()
        self._logits = copies[0].expand(self._tasks, -1, -1)
        return self._logits
