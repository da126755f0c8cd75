"""What an agent's choices are credited with: λ-returns, and a bonus for saying something."""

import math

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import Mask
from metarl_agents.comm.targets import Reals
from metarl_agents.rl.players import PlayedGames
from metarl_agents.teams.config import TeamPPOConfig

_MOST_COMPARED = 128
"""Games whose messages are compared, each with each."""


def lambda_returns(
    played: PlayedGames, values: Reals, acting: Mask, config: TeamPPOConfig
) -> Reals:
    """G = r + γ (V' + λ (G' − V')), (steps, games, agents). GAE's advantage is G − V.

    ' is the agent's own next step, and the rewards of the steps between count in full. So an agent
    who waits, or has left, is still credited with what the team earns later. When a newcomer takes
    its slot, only the team's share of the return goes on.
    """
    share, own = config.own_reward, played.own_rewards.swapaxes(0, 1)
    arrives = np.roll(played.new.swapaxes(0, 1), -1, 0)
    # What an empty slot is paid as a newcomer arrives is not for the agent who had it before.
    own = np.where(arrives & ~played.playing.swapaxes(0, 1), 0, own)
    rewards = share * own + (1 - share) * played.rewards.T[..., None]
    returns, later = np.empty_like(values), np.zeros_like(values[0])
    for time in reversed(range(len(values))):
        returns[time] = later = (
            rewards[time] + config.discount * (1 - share * arrives[time]) * later
        )
        later = np.where(
            acting[time], later + (1 - config.gae_lambda) * (values[time] - later), later
        )
    return returns


def sequence_information(shares: Tensor, speaking: Mask) -> Tensor:
    """How well all that a team has said so far tells its games apart, in nats for each symbol.

    `shares` (steps, games, agents, messages) are the chances p of each symbol. The chance that the
    team says the same in games i and j is K[i, j] = Π ⟨pᵢ, pⱼ⟩, over its agents and the steps so
    far. Each step with speech earns −log(meanⱼ K[i, j] / √K[i, i]). Repeating what anyone has said
    adds nothing. Under the root, doubt earns half as much as a sure difference, and not nothing.
    """
    speaking = speaking[:, :_MOST_COMPARED]
    steps, agents = (np.flatnonzero(speaking.any(axes)) for axes in ((1, 2), (0, 1)))
    if not len(steps):
        return shares.new_zeros(())
    speaks = torch.from_numpy(speaking[steps][..., agents]).to(shares).transpose(1, 2)
    shares = shares[steps, :_MOST_COMPARED][:, :, agents].transpose(1, 2)
    # Silence counts as one more symbol.
    shares = torch.cat([shares * speaks[..., None], 1 - speaks[..., None]], -1)
    same = (shares @ shares.mT + 1e-6).log().sum(1).cumsum(0)
    apart = same.diagonal(0, -2, -1) / 2 - same.logsumexp(-1) + math.log(same.shape[-1])
    return (apart * speaks.amax(1)).sum() / speaks.sum()
