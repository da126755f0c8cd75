"""Multi-agent PPO (Yu et al. 2022): in training, the critic sees the whole game."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from metarl_agents.comm.targets import ReturnScale
from metarl_agents.rl.games import Games
from metarl_agents.teams.batch import Batch
from metarl_agents.teams.config import MAPPOConfig
from metarl_agents.teams.policy import Outputs
from metarl_agents.teams.trainer import TeamPPO


class Critic(nn.Module):
    """An agent's value, from the game's state and the agent's own memory."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        standardiser = nn.BatchNorm1d(inputs, eps=0.03, affine=False)
        self.game = nn.Sequential(standardiser, nn.Linear(inputs, width), nn.LayerNorm(width))
        self.agent = nn.Linear(width, width)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, state: Tensor, memory: Tensor) -> Tensor:
        values: Tensor = self.head(self.game(state) + self.agent(memory))
        return values[:, 0]


class MAPPO(TeamPPO):
    """As IPPO, with a critic that sees the env's `state()` or, without one, all observations."""

    Config = MAPPOConfig
    config: MAPPOConfig

    def make_network(self, given: Any) -> Any:
        config = self.config
        self.games = Games(self.games.source, config.batch_size, state=True)
        network = super().make_network(given)
        network.critic = Critic(config.critic_inputs or self.games.state_size, config.width)
        return network

    def prepare(self, batch: Batch, scale: ReturnScale) -> float:
        state, size = batch.played.state.swapaxes(0, 1)[:, :, None], self.config.critic_inputs
        if size not in (None, state.shape[-1]):
            raise ValueError(f"critic_inputs={size}, but the env's state has {state.shape[-1]}")
        shape = *batch.arrays["acting"].shape, state.shape[-1]
        batch.arrays["state"] = np.broadcast_to(state, shape)
        return super().prepare(batch, scale)

    def values(self, batch: Batch, outputs: Outputs) -> Tensor:
        critic = self.network.get_submodule("critic")
        values: Tensor = critic(batch.rows("state"), batch.rows(batch.states))
        return values
