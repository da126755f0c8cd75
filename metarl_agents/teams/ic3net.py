"""IC3Net (Singh et al. 2019): CommNet with a gate on each speaker, and each agent's own reward.

The gate is one more action, learned by the policy gradient. It decides whether the others hear the
agent in the next step. The config's `own_reward` is 1.
"""

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import Turn
from metarl_agents.teams.commnet import CommNet
from metarl_agents.teams.config import IC3NetConfig
from metarl_agents.teams.policy import Policy

OPEN, CLOSED = 0, 1


class GatedPolicy(Policy):
    gate_choices = 2

    @torch.no_grad()
    def initialise(self, rng: np.random.Generator, given: dict[str, Tensor] | None) -> None:
        """Gates start open nine times in ten, since a message must be heard to gain a meaning."""
        super().initialise(rng, given)
        self.split(self.output.bias).gates[OPEN] = np.log(9)

    def speak(self, turn: Turn, states: Tensor) -> Tensor:
        is_open = turn.previous != CLOSED
        return super().speak(turn, states) * self.tensor(is_open[..., :1])


class IC3Net(CommNet):
    """A team passes real vectors, and each agent learns for its own reward when to send them."""

    Config = IC3NetConfig
    policy_class = GatedPolicy
