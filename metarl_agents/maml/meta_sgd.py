"""Meta-SGD (Li et al. 2017, arXiv 1707.09835): a meta-learned step size for every parameter."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from metarl_agents.maml.config import MetaSGDConfig
from metarl_agents.maml.per_task import Pass
from metarl_agents.maml.trainer import MAMLTrainer


class MetaSGDTrainer(MAMLTrainer):
    """θ′ = θ + α ∘ ∇J(θ). Each entry of α is MAML's step size times a factor of either sign."""

    Config: ClassVar[Any] = MetaSGDConfig

    def prepare(self) -> None:
        super().prepare()
        for name, tensor in self.meta.tensors.items():
            self.meta.extras[f"step_factors.{name}"] = torch.ones_like(tensor, requires_grad=True)

    def step_sizes(self, played: Pass, index: int) -> dict[str, Tensor]:
        with torch.set_grad_enabled(played.policies.differentiable):
            sizes = super().step_sizes(played, index).items()
            return {name: size * self.meta.extras[f"step_factors.{name}"] for name, size in sizes}
