"""Episodes as tensors: every step's weight, and the few rows on which the network must run."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.maml.network import Network
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.outputs import Outputs
from metarl_agents.rl.rollouts import Episodes
from metarl_envs.streams import generator

Floats = NDArray[np.float64]

_BLOCK_ENTRIES = 2**19


@dataclass(frozen=True)
class Batch:
    """What `played_by` did on each task. Padding repeats a real step, with weights of 0.

    A row is a step. But where actions are discrete and all the tasks together saw few distinct
    observations, those are the rows, and their tensors lack the axis of tasks.
    """

    network: Network
    played_by: TaskPolicies
    observations: Tensor  # (tasks, rows, size)
    masks: Tensor | None  # (tasks, rows, output size)
    shares: Tensor  # (tasks, rows): the share of the task's steps in each row
    actions: Tensor  # (tasks, steps, parts); if discrete, places among (rows × output size)
    inner_weights: Tensor  # (tasks, steps): advantages over the number of steps
    outer_weights: Tensor  # the same, for the outer step
    immediate_gaps: Tensor  # (tasks, steps): what `inner_weights` gain with more `immediate_share`
    immediate_share: float
    mean_return: float
    partial: bool = False  # whether steps were left out, here or in an earlier batch

    @cached_property
    def outputs(self) -> Outputs:
        """The distributions that the actions were drawn from."""
        return self.network.run(self.played_by, self.observations, self.masks, self.actions)

    @cached_property
    def log_probs(self) -> Tensor:
        """Of the actions, when they were played."""
        return self.outputs.log_prob(self.actions)

    def blended(self, share: Tensor) -> "Batch":
        """With the inner weights that another `immediate_share` gives, differentiably."""
        weights = self.inner_weights + (share - self.immediate_share) * self.immediate_gaps
        return replace(self, inner_weights=weights)

    def __getitem__(self, tasks: slice) -> "Batch":
        shared = ("observations", "masks") if self.observations.ndim == 2 else ()
        tensors = {k: v[tasks] for k, v in self._tensors().items() if k not in shared}
        return replace(self, played_by=self.played_by[tasks], **tensors)

    def thinned(self, most: int, rng: np.random.Generator) -> "Batch":
        """A random `most` of each task's rows, weighted so that sums keep their expectation."""
        rows = self.shares.shape[1]
        if rows <= most or self.observations.ndim == 2:
            return replace(self, partial=True)
        kept = torch.from_numpy(rng.choice(rows, most, replace=False).astype(np.int64))
        kept = kept.to(self.shares.device)
        tensors = {name: value[:, kept] for name, value in self._tensors().items()}
        for name in ("shares", "inner_weights", "outer_weights", "immediate_gaps"):
            tensors[name] *= rows / most
        if (spaces := self.network.spaces).choices:
            moved = kept - torch.arange(most, device=kept.device)
            tensors["actions"] -= moved[:, None] * spaces.output_size
        return replace(self, partial=True, **tensors)

    def _tensors(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Tensor)}


def make_batch(
    network: Network,
    played_by: TaskPolicies,
    episodes: Episodes,
    advantages: Floats,
    immediate: Floats,
    share: float,
    by_visits: bool,
) -> Batch:
    """Weigh a task's real steps equally. The inner advantages take a `share` from `immediate`.

    With `by_visits`, a step's inner weight is in proportion to 1 / (1 + n) instead, where n is how
    often the task's episodes took that action at that observation.
    """
    spaces, like = network.spaces, played_by.like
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

    whole, gaps = packed(advantages)[..., 0], packed(immediate - advantages)[..., 0]
    return Batch(
        network,
        played_by,
        tensor(observations),
        None if masks is None else tensor(masks),
        tensor(row_shares),
        tensor(actions),
        tensor((whole + share * gaps) * emphasis),
        tensor(whole * shares),
        tensor(gaps * emphasis),
        share,
        float(episodes.returns().mean()),
    )


def thinned(batches: Sequence[Batch], most: int | None, rng: np.random.Generator) -> list[Batch]:
    """At most `most` steps of each task in each batch, or nothing if that would save nothing."""
    rows = [batch.shares.shape[1] for batch in batches if batch.observations.ndim == 3]
    return [b.thinned(most, rng) for b in batches] if most and max(rows, default=0) > most else []


def in_blocks(batches: Sequence[Batch]) -> list[list[Batch]]:
    """The same batches for a few tasks at a time, so that a layer stays in the CPU's cache."""
    first = batches[0]
    width = max(getattr(first.network.module, "hidden_sizes", ()), default=64)
    most = max(1, _BLOCK_ENTRIES // (width * max(batch.shares.shape[1] for batch in batches)))
    if most >= first.played_by.count or not first.shares.is_cpu:
        return [list(batches)]
    starts = range(0, first.played_by.count, most)
    return [[batch[start : start + most] for batch in batches] for start in starts]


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


def _compact(keys: NDArray[Any]) -> NDArray[Any]:
    """Keys that are equal where these are, and small enough to count in an array."""
    if keys.max() < 8 * keys.size:
        return keys
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
