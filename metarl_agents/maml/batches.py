"""Episodes and their advantages as the few weighted rows that a policy gradient needs."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.maml.rollouts import Episodes
from metarl_agents.maml.spaces import Spaces
from metarl_envs.streams import generator

_BLOCK_ENTRIES = 2**18


@dataclass(frozen=True)
class Batch:
    """A task's REINFORCE objective is Σ weights × log π(action | observation) over its rows.

    With discrete actions `weights` has a column for each action, so steps with the same
    observation add up into one row, and the network runs once on each distinct observation.
    """

    observations: Tensor  # (tasks, rows, size), or (rows, size) if all tasks share them
    actions: Tensor  # (tasks, rows, action size); empty with discrete actions
    weights: Tensor  # (tasks, rows, number of discrete actions or 1)
    shares: Tensor  # (tasks, rows, 1): the share of the task's steps in each row

    def blocks(self, width: int) -> list["Batch"]:
        """Runs of rows, each for all tasks, whose layers of `width` stay in a CPU's cache."""
        tasks, rows, _ = self.weights.shape
        most = max(_BLOCK_ENTRIES // (tasks * width), width)
        if rows <= most or not self.weights.is_cpu:
            return [self]
        fields = (tensor.split(most, -2) for tensor in vars(self).values())
        return [
            Batch(*(part.contiguous() for part in block)) for block in zip(*fields, strict=True)
        ]


def make_batch(
    episodes: Episodes,
    advantages: NDArray[np.float64],
    spaces: Spaces,
    average_visits: bool,
    like: Tensor,
) -> Batch:
    """Weigh every real step of a task equally, so that the objective is a mean over its steps.

    With `average_visits`, a step weighs 1 / (1 + n) instead, where n is how often the task's
    episodes took that action at that observation. Tensors have the dtype and device of `like`.
    """
    tasks = len(episodes.alive)
    alive = episodes.alive.reshape(tasks, -1)
    lengths = alive.sum(1)
    real = np.flatnonzero(alive)
    task = np.arange(tasks).repeat(lengths)
    observations = episodes.observations.reshape(alive.size, -1).take(real, axis=0)
    actions = episodes.actions.reshape(alive.size, -1).take(real, axis=0)
    row = np.arange(len(real)) - (lengths.cumsum() - lengths)[task]
    rows, columns, column = int(lengths.max()), 1, np.zeros_like(row)
    emphasis = np.ones(len(real))
    shared = None

    if spaces.discrete:
        columns, column, actions = spaces.output_size, actions[:, 0], actions[:, :0]
        distinct, which = distinct_rows(observations)
        if len(distinct) <= rows:
            shared, row, rows = distinct, which, len(distinct)
        if average_visits:
            pairs = (task * len(distinct) + which) * columns + column
            if shared is None:  # Renumber, or the count would be as long as tasks × all steps.
                pairs = np.unique(pairs, return_inverse=True)[1]
            emphasis = 1 / (1 + np.bincount(pairs)[pairs])

    slot = task * rows + row
    weights = advantages.ravel()[real] * emphasis / np.bincount(task, emphasis)[task]

    def placed(values: NDArray[Any]) -> NDArray[Any]:
        padded = np.zeros((tasks * rows, values.shape[1]), values.dtype)
        padded[slot] = values
        return padded.reshape(tasks, rows, values.shape[1])

    arrays = (
        placed(observations) if shared is None else shared,
        placed(actions),
        np.bincount(slot * columns + column, weights, tasks * rows * columns).reshape(
            tasks, rows, -1
        ),
        np.bincount(slot, minlength=tasks * rows).reshape(tasks, rows, 1) / lengths[:, None, None],
    )
    return Batch(*(torch.from_numpy(array).to(like) for array in arrays))


def distinct_rows(rows: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """`distinct` and `which` such that `distinct[which]` equals `rows`.

    Sorting a hash of each row is many times quicker than `np.unique(axis=0)`. Should two rows
    share a hash, all rows are returned as they are, which is slower to use but still exact.
    """
    hashes = rows.view(np.uint32) @ _multipliers(rows.shape[1])
    keys = np.unique(hashes)
    which = keys.searchsorted(hashes)
    example = np.empty(len(keys), np.intp)
    example[which] = np.arange(len(rows))
    distinct = rows[example]
    if (distinct.take(which, axis=0) == rows).all():
        return distinct, which
    return rows, np.arange(len(rows))


@cache
def _multipliers(size: int) -> NDArray[np.uint64]:
    return generator(0, "row hash").integers(2**64, size=size, dtype=np.uint64)
