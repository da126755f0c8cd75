"""A short cut for our own MLPs: no task needs its own copy of a weight matrix.

A linear layer's gradient is δᵀX, for its inputs X and the gradient δ at its outputs. After a step
it maps x to xWᵀ + b + α(xXᵀ + 1)δ, which for few rows is less work than writing the matrix out.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor

from metarl_agents.rl.distributions import bounded_log_std
from metarl_agents.rl.kernels import product, tanh

if TYPE_CHECKING:
    from metarl_agents.maml.per_task import Taps, TaskPolicies


@dataclass(frozen=True)
class LowRank:
    """`scale` × δᵀX for each task; for a `bias`, `scale` × the sum of δ's rows."""

    deltas: Tensor  # (tasks, rows, out)
    inputs: Tensor  # (tasks, rows, in), or (rows, in)
    bias: bool = False
    scale: Tensor | float = 1.0  # one number, or (tasks, 1, 1)
    step: object = field(default_factory=object)  # the same for a weight and its bias

    def __rmul__(self, size: Tensor | float) -> "LowRank | Tensor":
        if isinstance(size, Tensor) and size.ndim:
            if size.shape[-1 if self.bias else -2 :].numel() > 1:  # a size for each entry
                return size * self.written_out()
            size = size.view(-1, 1, 1)
        return replace(self, scale=size * self.scale)

    def __getitem__(self, tasks: Any) -> "LowRank":
        own = {k: v[tasks] for k, v in vars(self).items() if getattr(v, "ndim", 0) == 3}
        return replace(self, **own)

    def written_out(self) -> Tensor:
        if self.bias:
            return (self.scale * self.deltas.sum(1, keepdim=True)).squeeze(1)
        return self.scale * product(self.deltas.mT, self.inputs)

    def cheapest(self) -> "LowRank | Tensor":
        (rows, outputs), inputs = self.deltas.shape[1:], self.inputs.shape[-1]
        return self if rows * (inputs + outputs) <= 3 * inputs * outputs else self.written_out()

    def kernel(self, inputs: Tensor) -> Tensor | float:
        """What δ is multiplied by in the layer's sums at `inputs`."""
        return self.scale if self.bias else self.scale * (inputs @ self.inputs.mT)


def run_mlp(each: "TaskPolicies", values: Tensor, taps: "Taps | None") -> tuple[Tensor, Any]:
    """Each task's logits, or its means and log deviations. `taps` gets each layer's X and sums."""
    module: Any = each.network.module
    function = tanh if module.nonlinearity in (torch.tanh, F.tanh) else module.nonlinearity
    alike = values.ndim == 2 and not (each.own or each.factors)
    if taps is not None and alike and module.output_size < each.count:
        taps.for_each_output(module.output_size)
    for index, layer in enumerate(module.layer_names):
        inputs = function(values) if index else values
        weight, bias = f"{layer}.weight", f"{layer}.bias"
        offset = each.own[bias].unsqueeze(1) if bias in each.own else each.shared[bias]
        matrix, many = each.own.get(weight, each.shared[weight]), inputs.shape[:-1].numel() > 1000
        if weight in each.own or (many and inputs.ndim == 3 and min(matrix.shape) < 16):
            values = product(inputs, matrix.mT) + offset
        elif bias in each.own:
            values = F.linear(inputs, matrix) + offset
        else:
            values = F.linear(inputs, matrix, offset)
        steps: dict[object, tuple[Tensor, Any]] = {}
        for part in (*each.factors.get(weight, ()), *each.factors.get(bias, ())):
            kernel, earlier = part.kernel(inputs), steps.get(part.step)
            steps[part.step] = part.deltas, kernel + earlier[1] if earlier else kernel
        for deltas, kernel in steps.values():
            if getattr(kernel, "shape", ())[-2:] != (inputs.shape[-2], deltas.shape[1]):
                kernel = kernel * deltas.new_ones(inputs.shape[-2], deltas.shape[1])  # a bias alone
            values = values + product(kernel, deltas)
        if taps is not None and (weight in each.adapting or bias in each.adapting):
            values = taps.layer(layer, inputs, values)
    if "sigma" not in each.shared:
        return values if taps is None else taps.logits(values), None
    return values, bounded_log_std(each.per_task("sigma", taps)).unsqueeze(1)
