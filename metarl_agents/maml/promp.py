"""ProMP: Algorithm 1 of Rothfuss et al. 2019 (arXiv 1810.06784)."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from metarl_agents.maml.batches import Batch, in_blocks
from metarl_agents.maml.config import ProMPConfig
from metarl_agents.maml.trainer import MAMLTrainer
from metarl_agents.rl.ppo import PPO, clipped_surrogate

_ADAM = "adam."


class ProMPTrainer(MAMLTrainer):
    """The inner step is on likelihood ratios ("lvc"), so a batch serves several outer steps."""

    Config: ClassVar[Any] = ProMPConfig
    training_only = (_ADAM,)

    def prepare(self) -> None:
        super().prepare()
        self._ppo = PPO(self.meta.tensors | self.meta.extras)

    def objective(self, batches: Sequence[Batch]) -> Tensor:
        """PPO's clipped gain after adaptation, less η × the KL divergence before, over tasks."""
        config, passes = self.config, self.replay(batches)
        gains = [
            clipped_surrogate(p.log_probs - p.batch.log_probs, p.batch.outer_weights, config.clip)
            for p in self.scored(passes)
        ]
        gain = torch.stack([each.sum() for each in gains]).mean()
        kl = torch.stack([p.kl_from(p.batch.outputs).sum() for p in passes[:-1]]).mean()
        return gain - float(config.kl_penalty) * kl

    def outer_step(self, batches: Sequence[Batch], rng: np.random.Generator) -> dict[str, float]:
        config, blocks = self.config, in_blocks(batches)

        def loss(_: int) -> Tensor:
            return -torch.stack([*map(self.objective, blocks)]).sum() / batches[0].count

        decay = config.learning_rate_decay ** min(1, self.iteration / config.decay_iterations)
        self._ppo.parameters = self.meta.learned()
        mean = self._ppo.step(loss, range(config.outer_steps), config.learning_rate * decay)
        return {"surrogate_gain": -mean}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {_ADAM + k: v for k, v in self._ppo.state_dict().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        adam = {key.removeprefix(_ADAM): state[key] for key in state if key.startswith(_ADAM)}
        super().load_state_dict({k: v for k, v in state.items() if not k.startswith(_ADAM)})
        self._ppo.parameters = self.meta.tensors | self.meta.extras
        self._ppo.load_state_dict(adam)
