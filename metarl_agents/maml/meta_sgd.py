"""Meta-SGD (Li et al. 2017, arXiv 1707.09835): a meta-learned step size for every parameter."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from metarl_agents.maml.config import MetaSGDConfig
from metarl_agents.maml.forward import ForwardPass
from metarl_agents.maml.trainer import MAML


class MetaSGD(MAML):
    """θ′ = θ + α ∘ ∇J(θ). Each entry of α is MAML's step size times a factor of either sign."""

    Config: ClassVar[Any] = MetaSGDConfig

    def prepare(self) -> None:
        """The outer step learns these factors with θ."""
        super().prepare()
        for name, tensor in self.meta.tensors.items():
            self.meta.extras[f"step_factors.{name}"] = torch.ones_like(tensor, requires_grad=True)

    def step_sizes(self, played: ForwardPass, index: int) -> dict[str, Tensor]:
        sizes = super().step_sizes(played, index)
        return {name: sizes[name] * self.meta.extras[f"step_factors.{name}"] for name in sizes}
