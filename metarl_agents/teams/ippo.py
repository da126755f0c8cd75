"""Independent PPO (de Witt et al. 2020): each agent's critic knows only what that agent knows."""

from typing import ClassVar

from torch import Tensor

from metarl_agents.teams.batch import Batch
from metarl_agents.teams.config import IPPOConfig, TeamPPOConfig
from metarl_agents.teams.policy import Outputs
from metarl_agents.teams.trainer import TeamPPO


class IPPO(TeamPPO):
    """A team learns by PPO. If the env has a channel, messages are chosen like actions."""

    Config: ClassVar[type[TeamPPOConfig]] = IPPOConfig

    def values(self, batch: Batch, outputs: Outputs) -> Tensor:
        """One more output of the agent's own network."""
        return outputs.values[:, 0]
