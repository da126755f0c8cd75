"""TarMAC (Das et al. 2019): each listener attends to the speakers whose keys match its query."""

from torch import Tensor, nn

from metarl_agents.teams.commnet import CommNet
from metarl_agents.teams.config import TarMACConfig


class AttentionLink(nn.Module):
    def __init__(self, size: int, key_size: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(size, key_size), nn.Linear(size, key_size)
        self.value = nn.Linear(size, size)

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        """Σⱼ softmaxⱼ(qᵢ · kⱼ / √key_size) vⱼ, over all who are present, the listener too."""
        parts = self.query(states), self.key(states), self.value(states)
        return nn.functional.scaled_dot_product_attention(*parts, attn_mask=present[:, None])


class TarMAC(CommNet):
    """A team learns by PPO, and passes real vectors by attention."""

    Config = TarMACConfig
    config: TarMACConfig

    def make_link(self) -> nn.Module:
        return AttentionLink(self.config.width, self.config.key_size)
