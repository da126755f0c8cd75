"""Episodes as tensors: every step's weight, and the few rows on which the network must run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.rl.kernels import distinct_rows
from metarl_agents.rl.outputs import Outputs
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.trpo import Surrogate

if TYPE_CHECKING:
    from metarl_agents.maml.per_task import TaskPolicies

Floats = NDArray[np.float64]

_BLOCK_ENTRIES = 2**19


@dataclass(frozen=True)
class Batch:
    """What `played_by` did on each task. Padding repeats a real step, with weights of 0.

    A row is a step. But where actions are discrete and all the tasks together saw few distinct
    observations, those are the rows, and their tensors lack the axis of tasks.
    """

    played_by: "TaskPolicies"
    observations: Tensor  # (tasks, rows, size)
    masks: Tensor | None  # (tasks, rows, output size)
    shares: Tensor  # (tasks, rows): the share of the task's steps in each row
    actions: Tensor  # (tasks, steps, parts); if discrete, places among (rows × output size)
    inner_weights: Tensor  # (tasks, steps): advantages over the number of steps
    outer_weights: Tensor  # the same, for the outer step
    mean_return: float
    mean_length: float
    partial: bool = False  # whether steps were left out, here or in an earlier batch

    @property
    def count(self) -> int:
        return self.played_by.count

    @property
    def log_probs(self) -> Tensor:
        """Of the actions, when they were played."""
        return self._as_played.log_probs

    @property
    def outputs(self) -> Outputs:
        """The distributions that they were drawn from."""
        return self._as_played.outputs

    @cached_property
    @torch.no_grad()
    def _as_played(self) -> Surrogate:
        return self.played_by.on(self).surrogate(1.0).detached()

    def __getitem__(self, tasks: slice) -> "Batch":
        shared = ("observations", "masks") if self.observations.ndim == 2 else ()
        own = {k: v[tasks] for k, v in self._tensors().items() if k not in shared}
        return replace(self, played_by=self.played_by[tasks], **own)

    def thinned(self, most: int, rng: np.random.Generator) -> "Batch":
        """A random `most` of each task's rows, weighted so that sums keep their expectation."""
        rows = self.shares.shape[1]
        if rows <= most or self.observations.ndim == 2:
            return replace(self, partial=True)
        kept = torch.from_numpy(rng.choice(rows, most, replace=False).astype(np.int64))
        kept = kept.to(self.shares.device)
        fields = {name: value[:, kept] for name, value in self._tensors().items()}
        for name in ("shares", "inner_weights", "outer_weights"):
            fields[name] *= rows / most
        if (spaces := self.played_by.network.spaces).choices:
            moved = kept - torch.arange(most, device=kept.device)
            fields["actions"] -= moved[:, None] * spaces.output_size
        return replace(self, partial=True, **fields)

    def _tensors(self) -> dict[str, Any]:
        names = ("observations", "masks", "shares", "actions", "inner_weights", "outer_weights")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def make_batch(
    played_by: "TaskPolicies", episodes: Episodes, inner: Floats, outer: Floats, by_visits: bool
) -> Batch:
    """Weigh every real step of a task equally, given its `inner` and `outer` advantages.

    With `by_visits`, a step's inner weight is in proportion to 1 / (1 + n) instead, where n is how
    often the task's episodes took that action at that observation.
    """
    spaces, like = played_by.network.spaces, played_by.like
    tasks = len(episodes.alive)
    alive = episodes.alive.reshape(tasks, -1)
    lengths = alive.sum(1, keepdims=True)
    steps = int(lengths.max())
    real = np.arange(steps) < lengths
    order = None
    if not alive.all():
        first = np.argsort(~alive, axis=1, kind="stable")[:, :steps]
        order = np.where(real, first, first[:, :1]) + alive.shape[1] * np.arange(tasks)[:, None]

    def packed(array: NDArray[Any]) -> NDArray[Any]:
        flat = array.reshape(alive.size, -1)
        return flat.reshape(tasks, steps, -1) if order is None else flat.take(order, axis=0)

    observations, actions = packed(episodes.observations), packed(episodes.actions)
    masks = None if episodes.masks is None else packed(episodes.masks)
    shares = row_shares = emphasis = real / lengths
    if spaces.choices:
        seen = observations if masks is None else np.concatenate([observations, masks], -1)
        examples, which = distinct_rows(seen.reshape(tasks * steps, -1))
        which, task = which.reshape(tasks, steps), np.arange(tasks)[:, None]
        if by_visits:
            pairs = task * len(examples) + which
            for part, count in enumerate(spaces.choices):
                pairs = _compact(pairs * count + actions[..., part])
            emphasis = real / (1 + np.bincount(pairs.ravel(), real.ravel())[pairs])
            emphasis /= emphasis.sum(1, keepdims=True)
        row: NDArray[Any] = np.arange(steps)
        if len(examples) <= steps:
            row, observations = which, observations.reshape(tasks * steps, -1)[examples]
            masks = None if masks is None else masks.reshape(tasks * steps, -1)[examples]
            slots = (task * len(examples) + row).ravel()
            sums = np.bincount(slots, shares.ravel(), tasks * len(examples))
            row_shares = sums.reshape(tasks, -1)
        starts = np.cumsum((0, *spaces.choices[:-1]), dtype=np.int64)
        actions = row[..., None] * spaces.output_size + starts + actions

    def tensor(array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(like if array.dtype.kind == "f" else like.device)

    return Batch(
        played_by,
        tensor(observations),
        None if masks is None else tensor(masks),
        tensor(row_shares),
        tensor(actions),
        tensor(packed(inner)[..., 0] * emphasis),
        tensor(packed(outer)[..., 0] * shares),
        float(episodes.returns().mean()),
        float(lengths.mean()) / episodes.alive.shape[2],
    )


def thinned(batches: Sequence[Batch], most: int | None, rng: np.random.Generator) -> list[Batch]:
    """At most `most` steps of each task in each batch, or nothing if that would save nothing."""
    rows = [batch.shares.shape[1] for batch in batches if batch.observations.ndim == 3]
    return [b.thinned(most, rng) for b in batches] if most and max(rows, default=0) > most else []


def in_blocks(batches: Sequence[Batch]) -> list[list[Batch]]:
    """The same batches for a few tasks at a time, so that a layer stays in the CPU's cache."""
    first = batches[0]
    width = max(getattr(first.played_by.network.module, "hidden_sizes", ()), default=64)
    most = max(1, _BLOCK_ENTRIES // (width * max(batch.shares.shape[1] for batch in batches)))
    if most >= first.count or not first.shares.is_cpu:
        return [list(batches)]
    starts = range(0, first.count, most)
    return [[batch[start : start + most] for batch in batches] for start in starts]


def _compact(keys: NDArray[Any]) -> NDArray[Any]:
    """Keys that are equal where these are, and small enough to count in an array."""
    if keys.max() < 8 * keys.size:
        return keys
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
