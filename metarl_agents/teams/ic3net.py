"""IC3Net (Singh et al. 2019): CommNet with a gate on each speaker, and each agent's own reward.

The gate is one more action, learned by the policy gradient. It decides whether the others hear the
agent in the next step. The config's `own_reward` is 1.

A message must be heard to gain a meaning, and a speaker seldom gains by being heard. Left alone,
the gates can all close before anyone has learned to listen. So the help to speak holds them ajar.
"""

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import Turn
from metarl_agents.teams.batch import Batch
from metarl_agents.teams.commnet import CommNet
from metarl_agents.teams.config import IC3NetConfig
from metarl_agents.teams.policy import Outputs, Policy

CLOSED = 1
_AJAR = np.array([0.9, 0.1], np.float32)
"""The chances of an open and of a closed gate at the start."""


class GatedPolicy(Policy):
    gate_choices = 2

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator, given: dict[str, Tensor] | None) -> None:
        super().initialise(rng, given)
        self.split(self.output.bias).gates.copy_(self.tensor(_AJAR).log())

    def speak(self, turn: Turn, states: Tensor) -> Tensor:
        is_open = turn.previous != CLOSED
        return super().speak(turn, states) * self.tensor(is_open[..., :1])


class IC3Net(CommNet):
    """A team passes real vectors, and each agent learns for its own reward when to send them."""

    Config = IC3NetConfig
    policy_class = GatedPolicy

    def signalling(self, batch: Batch, outputs: Outputs) -> Tensor:
        """It is greatest where each gate has the chances that it had at the start."""
        ajar = outputs.gates.log_softmax(1) @ self.network.tensor(_AJAR)
        return super().signalling(batch, outputs) + ajar.mean()
