"""A short cut for our own MLPs: no task needs its own copy of a weight matrix.

A linear layer's gradient is δᵀX, for its inputs X and the gradient δ at its outputs. After a step
it maps x to xWᵀ + b + α(xXᵀ + 1)δ, which is less work than writing the matrix out when X has few rows.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metarl_agents.rl import policies
from metarl_agents.rl.distributions import bounded_log_std

if TYPE_CHECKING:
    from metarl_agents.maml.per_task import Taps, TaskPolicies

_LARGE = 2**16  # entries, past which the layout and the kernel matter more than a call
_CLASSES = (
    policies.CategoricalMLPPolicy,
    policies.MultiCategoricalMLPPolicy,
    policies.NormalMLPPolicy,
)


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
        return self.scale * _product(self.deltas.mT, self.inputs)

    def cheapest(self) -> "LowRank | Tensor":
        (rows, outputs), inputs = self.deltas.shape[1:], self.inputs.shape[-1]
        return self if rows * (inputs + outputs) <= 3 * inputs * outputs else self.written_out()

    def kernel(self, inputs: Tensor) -> Tensor | float:
        """What δ is multiplied by in the layer's sums at `inputs`."""
        return self.scale if self.bias else self.scale * (inputs @ self.inputs.mT)


class _Product(torch.autograd.Function):
    """`bmm` in the layouts that BLAS is up to five times quicker on, in its derivatives too."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        (rows, inner), columns = left.shape[1:], right.shape[2]
        if inner > rows > columns:
            return right.mT.bmm(left.mT).mT
        return left.bmm(right.mT.contiguous().mT if rows > inner > columns else right)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        (left, right), (for_left, for_right) = context.saved_tensors, context.needs_input_grad
        at_left = None
        if for_left:  # laid out as `left` is, or all that follows would be slow
            flipped = left.stride(1) < left.stride(2)
            at_left = _product(right, gradient.mT).mT if flipped else _product(gradient, right.mT)
        return at_left, _product(left.mT, gradient) if for_right else None


def _product(left: Tensor, right: Tensor) -> Tensor:
    """For each task; one of the two may be shared."""
    left = left if left.ndim == 3 else left.expand(len(right), -1, -1)
    right = right if right.ndim == 3 else right.expand(len(left), -1, -1)
    narrow = min(*left.shape[1:], right.shape[2]) < 16 or left.stride(1) < left.stride(2)
    large = max(left.numel(), right.numel(), left.shape[:2].numel() * right.shape[2]) > _LARGE
    return _Product.apply(left, right) if narrow and large else left.bmm(right)  # type: ignore[no-untyped-call,no-any-return]


class _Tanh(torch.autograd.Function):
    """tanh z as 2σ(2z) − 1, which is three times as quick on AMD processors."""

    @staticmethod
    def forward(context: Any, sums: Tensor) -> Tensor:
        context.save_for_backward(hidden := sums.mul(2).sigmoid_().mul_(2).sub_(1))
        return hidden

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


def _tanh(sums: Tensor) -> Tensor:
    return _Tanh.apply(sums) if sums.numel() > _LARGE else sums.tanh()  # type: ignore[no-untyped-call,no-any-return]


_FUNCTIONS: dict[Any, Any] = {
    torch.relu: torch.relu,
    F.relu: torch.relu,
    torch.tanh: _tanh,
    F.tanh: _tanh,
}


def is_plain_mlp(module: nn.Module) -> bool:
    """Whether `module` is one of ours, with no subclass, hook or replaced part."""
    hooks = ("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks")
    parts = list(module.modules())
    return (
        type(module) in _CLASSES
        and any(module.nonlinearity is function for function in _FUNCTIONS)
        and all(type(part) in (policies._Linear, nn.Linear) for part in parts[1:])
        and sum(part.bias is not None for part in parts[1:]) == module.num_layers == len(parts) - 1
        and not any(getattr(nn.modules.module, f"_global_{name}") for name in hooks)
        and not any(getattr(part, f"_{name}") for part in parts for name in hooks)
        and not any({"forward", "_outputs"} & vars(part).keys() for part in parts)
    )


def run_mlp(each: "TaskPolicies", values: Tensor, taps: "Taps | None") -> tuple[Tensor, Any]:
    """Each task's logits, or its means and log deviations. `taps` gets each layer's X and sums."""
    module: Any = each.network.module
    function = _FUNCTIONS[module.nonlinearity]
    alike = values.ndim == 2 and not (each.own or each.factors)
    if taps is not None and alike and module.output_size < each.count:
        taps.for_each_output(module.output_size)
    for index, layer in enumerate(module.layer_names):
        inputs = function(values) if index else values
        weight, bias = f"{layer}.weight", f"{layer}.bias"
        offset = each.own[bias].unsqueeze(1) if bias in each.own else each.shared[bias]
        matrix, many = each.own.get(weight, each.shared[weight]), inputs.shape[:-1].numel() > 1000
        if weight in each.own or (many and inputs.ndim == 3 and min(matrix.shape) < 16):
            values = _product(inputs, matrix.mT) + offset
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
            values = values + _product(kernel, deltas)
        if taps is not None and (weight in each.adapting or bias in each.adapting):
            values = taps.layer(layer, inputs, values)
    if "sigma" not in each.shared:
        return values if taps is None else taps.logits(values), None
    return values, bounded_log_std(each.per_task("sigma", taps)).unsqueeze(1)
