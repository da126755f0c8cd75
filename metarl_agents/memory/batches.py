"""Played trials as tensors, and their minibatches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl_envs.tasks.records import Tasks


@dataclass(frozen=True)
class Batch:
    """What `loss` gets: tensors of (steps, trials, …), padded after the end of each trial."""

    inputs: tuple[Tensor, ...]
    """What the policy read."""
    cleared: Tensor | None
    """With `clear_memory`, the steps before which the memory was emptied."""
    masks: Tensor | None
    actions: Tensor
    rewards: Tensor
    log_probs: Tensor
    """Of the actions, when they were played."""
    advantages: Tensor
    returns: Tensor
    """The critic's targets, in units of the batch's typical return."""
    ahead: Tensor
    """The share of a trial's discounted steps that is still to come. It multiplies the critic."""
    alive: Tensor
    observations: Tensor | None = None
    """As the env gave them. Like `tasks`, they are kept only for an `extra_loss`."""
    tasks: Sequence[Any] | None = None

    def mean(self, values: Tensor) -> Tensor:
        """Over the steps that are not padding."""
        return values.where(self.alive, 0).sum() / self.alive.sum().clamp(min=1)

    def minibatches(
        self, epochs: float, count: int, whole_trials: bool, rng: np.random.Generator
    ) -> Iterator["Batch"]:
        """`count` in each epoch: of trials drawn at random, or else of single steps."""
        batch = self if whole_trials else self._map(lambda part: part.flatten(0, 1)[None])
        columns = np.flatnonzero(batch.alive[0].numpy(force=True))
        count = min(count, len(columns))
        for index in range(round(epochs * count)):
            if index % count == 0:
                parts = np.array_split(rng.permutation(columns), count)
            yield batch._columns(parts[index % count])

    def _columns(self, chosen: Any) -> "Batch":
        indices, tasks = torch.as_tensor(chosen, device=self.alive.device), self.tasks
        if tasks is not None:
            tasks = tasks[chosen] if isinstance(tasks, Tasks) else [tasks[i] for i in chosen]
        return replace(self._map(lambda part: part.index_select(1, indices)), tasks=tasks)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        changed: Any = {k: change(v) for k, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, inputs=tuple(map(change, self.inputs)), **changed)
