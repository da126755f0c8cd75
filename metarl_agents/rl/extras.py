"""Modules and a loss that a subclass adds to a recurrent learner or a team."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Steps:
    """What `extra_loss` gets. All but `tasks` share their leading axes.

    Those are (steps, trials) for a meta-learner, and (steps, games, agents) for a team.
    """

    states: Tensor
    """(..., state_size): the memory after it has read the step's observation. It has a gradient."""
    observations: Tensor
    actions: Tensor
    rewards: Tensor
    """What the env paid for the step's action."""
    alive: Tensor
    """False in the padding."""
    tasks: Sequence[Any] | None = None
    """One for each trial, if the env has tasks."""


class Extendable:
    """An algorithm with this mixin trains and saves `extras`, and adds `extra_loss` to its loss."""

    config: Any
    state_size: int
    """The width of `Steps.states`."""
    extras: nn.ModuleDict

    def extra_modules(self) -> Mapping[str, nn.Module]:
        """New modules by name. They are trained, saved and restored as `self.extras`."""
        return {}

    def extra_loss(self, batch: Steps) -> Tensor | float:
        """A term that is added to the loss."""
        return 0.0

    @property
    def has_extra_loss(self) -> bool:
        return type(self).extra_loss is not Extendable.extra_loss

    def draw_extras(self, rng: np.random.Generator) -> None:
        """Make `extras` anew, with first weights that follow from `rng`."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            modules = self.extra_modules()
        given = modules.values() if isinstance(modules, Mapping) else [None]
        if not all(isinstance(module, nn.Module) for module in given):
            raise TypeError(f"extra_modules must return nn.Modules by name, got {modules!r:.60}")
        if any(nn.parameter.is_lazy(each) for module in given for each in module.parameters()):
            raise ValueError("extra_modules has lazy layers; give their sizes, as self.state_size")
        self.extras = nn.ModuleDict(modules).to(self.config.device)
