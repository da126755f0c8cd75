"""CAVIA (Zintgraf et al. 2019, arXiv 1810.03642): only a context input adapts."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch

from metarl_agents.maml.config import CAVIAConfig
from metarl_agents.maml.network import CONTEXT
from metarl_agents.maml.trainer import MAML

_GAIN = 20


class CAVIA(MAML):
    """The policy reads the observation, then `context_size` numbers that start at 0 on each task.

    The outer step learns all of the network, and never that start.
    """

    Config: ClassVar[Any] = CAVIAConfig

    @property
    def context_size(self) -> int:
        return int(self.config.context_size)

    def prepare(self) -> None:
        super().prepare()
        if self.meta.built_in and len(self.config.hidden_sizes) == 1 and not self.iteration:
            _mirror(self.spaces.input_size, *self.policy.children())

    def adapting(self) -> Sequence[str]:
        return [CONTEXT]


@torch.no_grad()
def _mirror(inputs: int, hidden: Any, last: Any) -> None:
    """Make the hidden units sharp in the observation, and pair them.

    A pair cancels at a context of 0 and adds up in its effect. The last layer can then be large,
    and a context that decides the action too small to drown the observation. From usual weights the
    adapted policy ignores the observation, and stays so.
    """
    half = len(hidden.bias) // 2
    first, second = slice(half), slice(half, 2 * half)
    hidden.weight[second], hidden.bias[second] = hidden.weight[first], hidden.bias[first]
    hidden.weight[:, :inputs] *= _GAIN
    hidden.weight[second, inputs:] *= -1
    last.weight[:, first] *= _GAIN
    last.weight[:, second] = -last.weight[:, first]
