"""Quicker stand-ins for `bmm`, `tanh` and `np.unique` on large inputs, with equal results."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_envs.streams import generator

_LARGE = 2**16  # entries, past which the layout and the kernel matter more than a call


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
            at_left = product(right, gradient.mT).mT if flipped else product(gradient, right.mT)
        return at_left, product(left.mT, gradient) if for_right else None


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for a batch of matrices. One of the two may be a single matrix."""
    left = left if left.ndim == 3 else left.expand(len(right), -1, -1)
    right = right if right.ndim == 3 else right.expand(len(left), -1, -1)
    narrow = min(*left.shape[1:], right.shape[2]) < 16 or left.stride(1) < left.stride(2)
    large = max(left.numel(), right.numel(), left.shape[:2].numel() * right.shape[2]) > _LARGE
    return _Product.apply(left, right) if narrow and large else left.bmm(right)  # type: ignore[no-untyped-call]


class _Tanh(torch.autograd.Function):
    """tanh z as 2σ(2z) − 1, which is three times as quick on AMD processors."""

    @staticmethod
    def forward(context: Any, sums: Tensor) -> Tensor:
        context.save_for_backward(hidden := sums.mul(2).sigmoid_().mul_(2).sub_(1))
        return hidden

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)


def tanh(sums: Tensor) -> Tensor:
    return _Tanh.apply(sums) if sums.numel() > _LARGE else sums.tanh()  # type: ignore[no-untyped-call]


def distinct_rows(rows: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """`examples` and `which` such that `rows[examples][which]` equals `rows`.

    Sorting a hash of each row is many times quicker than `np.unique(axis=0)`. Should two rows
    share a hash, every row stands for itself, which is slower to use but still exact.
    """
    hashes = rows.view(np.uint32) @ _multipliers(rows.shape[1])
    keys = np.unique(hashes)
    which = keys.searchsorted(hashes)
    examples = np.empty(len(keys), np.intp)
    examples[which] = every = np.arange(len(rows))
    return (examples, which) if (rows[examples].take(which, 0) == rows).all() else (every, every)


@cache
def _multipliers(size: int) -> NDArray[np.uint64]:
    return generator(0, "row hash").integers(2**64, size=size, dtype=np.uint64)
