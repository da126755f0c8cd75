"""ANIL (Raghu et al. 2020, arXiv 1909.09157): only the last layer adapts."""

from collections.abc import Sequence
from glob import escape
from typing import Any, ClassVar

from metarl_agents.maml.config import ANILConfig
from metarl_agents.maml.trainer import MAMLTrainer
from metarl_agents.rl.modules import last_layer


class ANILTrainer(MAMLTrainer):
    """The outer step still learns every layer. `inner_parameters` overrides which is the last."""

    Config: ClassVar[Any] = ANILConfig

    def prepare(self) -> None:
        super().prepare()
        named = self.config.inner_parameters
        self._head = named or [*map(escape, last_layer(self.policy, self.meta.network.probes))]

    def adapting(self) -> Sequence[str]:
        return self.meta.matching(self._head)
