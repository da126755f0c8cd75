"""Network parameters for every task at once, and the same for gradients and directions.

A tensor has a leading axis of tasks, or lacks it when all tasks share the one value.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Factor(NamedTuple):
    """The matrices scale × leftᵀ right, from (tasks, rows, out) and (tasks, rows, in)."""

    scale: float
    left: Tensor
    right: Tensor


class Matrices(NamedTuple):
    """An (out, in) matrix for each task: `dense`, if any, plus the `factors`.

    A gradient step adds αδᵀX to a weight W, so the layer maps x to xWᵀ + α(xXᵀ)δ. When X has few
    rows, that is cheaper than writing out a matrix for each task; when it has many, the reverse.
    """

    dense: Tensor | None
    factors: tuple[Factor, ...] = ()

    @classmethod
    def outer(cls, left: Tensor, right: Tensor) -> "Matrices":
        """leftᵀ right, in whichever form is cheaper."""
        if 4 * left.shape[-2] <= max(left.shape[-1], right.shape[-1]):
            return cls(None, (Factor(1.0, left, right),))
        return cls(_outer(left, right))

    def forward(self, rows: Tensor, onto: Tensor | None = None) -> Tensor:
        """rows Wᵀ: a new tensor, or added to `onto`, which may be overwritten."""
        if self.dense is not None:
            onto = _product(rows, self.dense.mT, onto)
        for scale, left, right in self.factors:
            onto = _product(_product(rows, right.mT), left, onto, scale)
        assert onto is not None
        return onto

    def backward(self, rows: Tensor, onto: Tensor | None = None) -> Tensor:
        """rows W, in the same way."""
        swapped = tuple(Factor(scale, right, left) for scale, left, right in self.factors)
        return Matrices(None if self.dense is None else self.dense.mT, swapped).forward(rows, onto)

    def plus(self, other: "Matrices", scale: float = 1.0) -> "Matrices":
        dense = self.dense
        if other.dense is not None:
            dense = other.dense * scale if dense is None else dense.add(other.dense, alpha=scale)
        added = (Factor(scale * own, left, right) for own, left, right in other.factors)
        return Matrices(dense, (*self.factors, *added))

    def written_out(self) -> Tensor:
        terms = [_outer(left, right).mul_(scale) for scale, left, right in self.factors]
        return accumulate(*terms, *([] if self.dense is None else [self.dense]))

    def summed(self) -> Tensor:
        """The sum over tasks of a gradient, (out, in)."""
        terms = [] if self.dense is None else [self.dense.sum(0)]
        for scale, left, right in self.factors:
            if right.ndim == 2:
                terms.append(_outer(left.sum(0), right).mul_(scale))
            else:
                terms.append(_outer(left.flatten(0, 1), right.flatten(0, 1)).mul_(scale))
        return accumulate(*terms)


class TaskParams(NamedTuple):
    """Each layer's weights; then each layer's bias and any log deviation, (tasks, 1, size).

    `scales` below have one entry for each of these, in that order.
    """

    weights: Sequence[Matrices]
    vectors: Sequence[Tensor]

    def plus(self, other: "TaskParams", scales: Iterable[float] | None = None) -> "TaskParams":
        """self + scales × other."""
        each = iter([1.0] * (len(self.weights) + len(self.vectors)) if scales is None else scales)
        return TaskParams(
            [a.plus(b, next(each)) for a, b in zip(self.weights, other.weights, strict=True)],
            [a.add(b, alpha=next(each)) for a, b in zip(self.vectors, other.vectors, strict=True)],
        )

    def times(self, scales: Iterable[float]) -> "TaskParams":
        each = iter(scales)
        return TaskParams(
            [Matrices(None).plus(weight, next(each)) for weight in self.weights],
            [vector * next(each) for vector in self.vectors],
        )

    def dots(self, other: "TaskParams") -> Tensor:
        """The inner product of each tensor with its counterpart, summed over tasks."""
        ours, theirs = ([*(w.written_out() for w in p.weights), *p.vectors] for p in (self, other))
        return torch.stack([(a * b).sum() for a, b in zip(ours, theirs, strict=True)])

    def summed(self) -> list[Tensor]:
        """The sum over tasks of a gradient."""
        return [*(w.summed() for w in self.weights), *(v.sum((0, 1)) for v in self.vectors)]


def accumulate(total: Tensor, *terms: Tensor) -> Tensor:
    """The sum, written into `total` as long as that has room for it."""
    for term in terms:
        total = total.add_(term) if term.ndim <= total.ndim else total + term
    return total


def _product(left: Tensor, right: Tensor, onto: Tensor | None = None, scale: float = 1.0) -> Tensor:
    """onto + scale × left right, in one BLAS call and without a new tensor where shapes allow."""
    each_task = right.ndim == 3
    if each_task and left.ndim == 2:
        left = left.expand(right.shape[0], -1, -1)
    if onto is None or onto.ndim != left.ndim:
        product = torch.bmm(left, right) if each_task else left @ right
        product = product if scale == 1 else product.mul_(scale)
        return product if onto is None else accumulate(product, onto)
    if each_task:
        return onto.baddbmm_(left, right, alpha=scale)
    onto.view(-1, onto.shape[-1]).addmm_(left.flatten(0, -2), right, alpha=scale)
    return onto


def _outer(left: Tensor, right: Tensor) -> Tensor:
    # BLAS is several times quicker when the wider side of the result is the contiguous one.
    if left.shape[-1] <= right.shape[-1]:
        return _product(left.mT, right)
    return _product(right.mT, left).mT
