"""A fast path for the built-in MLP: no task needs its own copy of a weight matrix.

A linear layer's gradient is δᵀX, for its inputs X and the gradient δ at its outputs. After a step
it maps x to xWᵀ + α(xXᵀ)δ, which for few rows is less work than writing the matrix out.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class LowRank:
    """δᵀX for each task."""

    deltas: Tensor  # (tasks, rows, out)
    inputs: Tensor  # (tasks, rows, in), or (rows, in)

    def __rmul__(self, size: Tensor) -> "LowRank":
        """`size` is one number, or (tasks, 1, 1)."""
        return LowRank(size * self.deltas, self.inputs)

    def __getitem__(self, tasks: Any) -> "LowRank":
        return LowRank(self.deltas[tasks], self.inputs[tasks if self.inputs.ndim == 3 else ...])

    def detach(self) -> "LowRank":
        return LowRank(self.deltas.detach(), self.inputs.detach())

    def written_out(self) -> Tensor:
        return self.deltas.mT @ self.inputs

    def cheapest(self) -> "LowRank | Tensor":
        (rows, outputs), inputs = self.deltas.shape[1:], self.inputs.shape[-1]
        return self if rows * (inputs + outputs) <= 3 * inputs * outputs else self.written_out()

    def added_to(self, sums: Tensor, rows: Tensor) -> Tensor:
        """The layer's `sums` at `rows`, once this is added to its weight."""
        return sums.baddbmm((rows @ self.inputs.mT).expand(len(self.deltas), -1, -1), self.deltas)
