"""ANIL (Raghu et al. 2020, arXiv 1909.09157): only the last layer adapts."""

from collections.abc import Sequence
from glob import escape
from typing import Any, ClassVar

from metarl_agents.maml.config import ANILConfig
from metarl_agents.maml.trainer import MAML


class ANIL(MAML):
    """The outer step still learns every layer. `inner_parameters` overrides which is the last."""

    Config: ClassVar[Any] = ANILConfig

    def adapting(self) -> Sequence[str]:
        last = [escape(name) for name in self.meta.network.last_layer]
        return self.meta.matching(self.config.inner_parameters or last)
