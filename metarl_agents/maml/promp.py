"""ProMP: Algorithm 1 of Rothfuss et al. 2019 (arXiv 1810.06784)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch, in_blocks
from metarl_agents.maml.config import ProMPConfig
from metarl_agents.maml.forward import ForwardPass
from metarl_agents.maml.trainer import MAML
from metarl_agents.rl.ppo import PPO, clipped_surrogate

_ADAM = "adam."


class ProMP(MAML):
    """MAML that also learns how to explore before adapting, with PPO as its outer step."""

    Config: ClassVar[Any] = ProMPConfig
    training_only = (_ADAM,)

    def prepare(self) -> None:
        super().prepare()
        self._ppo = PPO(self.meta.tensors | self.meta.extras)

    def inner_objective(self, played: ForwardPass) -> Tensor:
        """The mean of A π / π_played, so that a batch serves several outer steps.

        Its gradient is that of MAML's A log π, but its Hessian gains A ∇log π ∇log πᵀ: the effect
        of θ on which episodes are played. This is the low-variance curvature estimator.
        """
        ratios = (played.log_probs - played.batch.log_probs).exp()
        return (played.batch.inner_weights * ratios).sum()

    def objective(self, batches: Sequence[Batch]) -> Tensor:
        """PPO's clipped gain after adaptation, less η × the KL divergence before, over tasks."""
        *before, after = self.replay(batches)
        log_ratios = after.log_probs - after.batch.log_probs
        gain = clipped_surrogate(log_ratios, after.batch.outer_weights, self.config.clip).sum()
        kl = torch.stack([played.kl_from(played.batch.outputs).sum() for played in before]).mean()
        return torch.sub(gain, self.config.kl_penalty * kl)

    def outer_step(self, batches: Sequence[Batch], rng: np.random.Generator) -> dict[str, float]:
        """`outer_steps` of Adam on the same episodes."""
        config, blocks = self.config, in_blocks(batches)

        def loss(_: int) -> Tensor:
            total: Tensor = torch.stack([*map(self.objective, blocks)]).sum() / config.tasks
            return -total

        rate = config.learning_rate * config.learning_rate_decay**self.decay_progress
        self._ppo.parameters = self.meta.learned()
        return {"surrogate_gain": -self._ppo.step(loss, range(config.outer_steps), rate)}

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        self._ppo.parameters = self.meta.tensors | self.meta.extras
        return state | {_ADAM + key: value for key, value in self._ppo.state_dict().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Neither the weights nor Adam's moments change unless both fit."""
        with self.using_policy():
            ppo = PPO(self.meta.tensors | self.meta.extras)
        ppo.load_state_dict({k[len(_ADAM) :]: v for k, v in state.items() if k.startswith(_ADAM)})
        super().load_state_dict({k: v for k, v in state.items() if not k.startswith(_ADAM)})
        self._ppo = ppo
