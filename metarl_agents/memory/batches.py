"""Played trials as PPO needs them: with advantages, and in minibatches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.memory.acting import Decision
from metarl_agents.memory.config import MemoryConfig
from metarl_agents.memory.networks import Policy
from metarl_agents.memory.scales import Scales
from metarl_agents.rl.advantages import discounted_sums, gae, normalised
from metarl_agents.rl.distributions import distribution_for
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.spaces import Spaces


@dataclass(frozen=True)
class Batch:
    """Tensors of (steps, trials, …)."""

    inputs: tuple[Tensor, ...]
    cleared: Tensor | None
    masks: Tensor | None
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    """The critic's targets, in units of the batch's typical return."""
    reach: Tensor
    """The share of a whole trial's discounted steps that is ahead. It multiplies the critic."""
    alive: Tensor

    def mean(self, values: Tensor) -> Tensor:
        """Over the steps that are not padding."""
        return values.where(self.alive, 0).sum() / self.alive.sum().clamp(min=1)

    def minibatches(
        self, epochs: int, count: int, in_order: bool, rng: np.random.Generator
    ) -> Iterator["Batch"]:
        """Whole trials if a memory needs its steps `in_order`, and otherwise steps at random."""
        whole = self if in_order else self._each(lambda part: part.flatten(0, 1)[None])
        columns = np.flatnonzero(whole.alive[0].numpy(force=True))
        for _ in range(epochs):
            for chosen in np.array_split(rng.permutation(columns), min(count, len(columns))):
                yield whole._columns(torch.as_tensor(chosen, device=self.alive.device))

    def _columns(self, chosen: Tensor) -> "Batch":
        return self._each(lambda part: part.index_select(1, chosen))

    def _each(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        inputs, *others = vars(self).values()
        changed: list[Any] = [None if part is None else change(part) for part in others]
        return Batch(tuple(map(change, inputs)), *changed)


@torch.no_grad()
def make_batch(
    played: Episodes,
    decisions: Decision,
    policy: Policy,
    spaces: Spaces,
    scales: Scales,
    config: MemoryConfig,
) -> Batch:
    """Credit runs across the ends of episodes, to the end of the trial."""
    _, discount, gae_lambda = config.pace(scales.longest, scales.trial_length)
    alive = played.alive
    rewards = (played.rewards - scales.reward_offset) * alive
    rewards /= np.sqrt(np.square(discounted_sums(rewards, discount)[alive]).mean()) or 1.0

    def array(values: Tensor) -> NDArray[Any]:
        return values.numpy(force=True).T[..., None]

    def tensor(values: NDArray[Any], dtype: torch.dtype | None = None) -> Tensor:
        ordered = np.ascontiguousarray(values[:, :, 0].swapaxes(0, 1))
        return torch.as_tensor(ordered, dtype=dtype, device=config.device)

    horizons = max(1.0, scales.trial_length * (1 - discount))
    reach = np.minimum(array(decisions.share_left) * horizons, 1) * alive
    values = reach * array(policy.values(decisions.inputs, decisions.outputs, decisions.hidden))
    advantages = gae(rewards, values, discount, gae_lambda)
    advantages = normalised(advantages.reshape(1, -1, 1), alive.reshape(1, -1, 1), 1e-9)
    # The critic's targets look a tenth of a trial ahead, or news would be slow to travel back.
    far_lambda = max(gae_lambda, 0.9, 1 - 10 / scales.trial_length)
    returns = values + gae(rewards, values, discount, far_lambda)

    actions = tensor(played.actions)
    masks = None if played.masks is None else tensor(played.masks | ~alive[..., None])
    old = distribution_for(spaces, decisions.outputs, policy.log_std, masks)
    return Batch(
        inputs=decisions.inputs,
        cleared=decisions.cleared if config.clear_memory else None,
        masks=masks,
        actions=actions,
        log_probs=old.log_prob(actions),
        advantages=tensor(advantages.reshape(alive.shape), torch.float32),
        returns=tensor(returns, torch.float32),
        reach=tensor(reach, torch.float32),
        alive=tensor(alive),
    )
