"""CommNet (Sukhbaatar et al. 2016): each agent hears the mean of the others' hidden states.

There is one round in each step, between remembering the observation and acting. The vectors stay
inside the team, so the game needs no channel, and gradients flow along them.
"""

from torch import Tensor, nn

from metarl_agents.teams.config import CommNetConfig
from metarl_agents.teams.ippo import IPPO


class MeanLink(nn.Module):
    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        """From (games, agents, size), which is zero where an agent is not `present`."""
        others = (present.sum(1) - 1).clamp(min=1)
        return (states.sum(1, keepdim=True) - states) / others[:, None, None]


class CommNet(IPPO):
    """A team learns by PPO, and passes real vectors. `link=` replaces their mean."""

    Config = CommNetConfig
    modules = ("encoder", "link")  # type: ignore[assignment]

    def make_link(self) -> nn.Module:
        return MeanLink()
