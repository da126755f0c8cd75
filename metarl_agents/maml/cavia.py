"""CAVIA (Zintgraf et al. 2019, arXiv 1810.03642): only a context input adapts."""

from collections.abc import Sequence
from typing import Any, ClassVar

from metarl_agents.maml.config import CAVIAConfig
from metarl_agents.maml.network import CONTEXT
from metarl_agents.maml.trainer import MAMLTrainer


class CAVIATrainer(MAMLTrainer):
    """The policy reads the observation, then `context_size` numbers that start at 0 on each task.

    The outer step learns all of the network, and never that start.
    """

    Config: ClassVar[Any] = CAVIAConfig

    @property
    def context_size(self) -> int:
        return int(self.config.context_size)

    def adapting(self) -> Sequence[str]:
        return [CONTEXT]
