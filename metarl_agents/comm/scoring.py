"""The greedy team's return: exact where the env can tell it, else the mean of seeded games."""

from typing import Any

import numpy as np
import torch

from metarl_agents.comm.layout import Indices
from metarl_agents.comm.network import Network
from metarl_agents.comm.play import Greedy, Relay, play
from metarl_agents.comm.presets import stated_length
from metarl_agents.comm.targets import Reals
from metarl_agents.comm.team import Team
from metarl_agents.rl import running
from metarl_agents.rl.games import Games
from metarl_envs.games.channel import Scrambler
from metarl_envs.intervals import mean_of
from metarl_envs.streams import generator


def exact_return(network: Network, games: Games) -> float | None:
    env, cut = games.source.env, network.layout.config.max_steps
    if not games.native or (cut is not None and cut < (stated_length(env) or 0)):
        return None
    value = env.exact_value(Team(network))
    return None if value is None else float(value)


def score(
    network: Network, games: Games, split: str, exact: bool, scramble: bool = False
) -> dict[str, float]:
    """`greedy_return`, its interval if it is sampled, and its share of a known optimum.

    Sampled games depend on the seed and on `split` alone, so the games that choose the best team
    are the same each time, and are not those that report it. `scramble` adds `scrambled_return`.
    """
    layout, scrambler = network.layout, None
    if scramble and layout.message_size:
        scrambler = Scrambler(layout.alphabets, generator(layout.config.seed, "comm", "scramble"))

    def record(step: int, actions: Indices, speaking: Any, masks: Any) -> Indices:
        if scrambler is not None:
            scrambler.record(step, actions, speaking)
        return actions

    value = exact_return(network, games) if exact else None
    if value is None or scrambler is not None:
        mean, (low, high) = mean_of(_returns(network, games, split, record))
        found = {"greedy_return": mean, "ci95_low": low, "ci95_high": high}
    if value is not None:
        mean, found = value, {"greedy_return": value}
    if games.native and (oracle := float(games.source.env.optimal_value or 0)):
        found |= {"oracle_return": oracle, "score": mean / oracle}
    if scrambler is not None:
        mean = float(_returns(network, games, split, scrambler.scrambled).mean())
    return found | ({"scrambled_return": mean} if scramble else {})


@torch.no_grad()
def _returns(network: Network, games: Games, split: str, relay: Relay) -> Reals:
    with running.kept(games.source.env):
        waves = games.waves(generator(network.layout.config.seed, "comm", split))
        played = (play(network, wave, Greedy(network), relay=relay) for wave in waves)
        return np.concatenate([each.rewards.sum(0) for each in played])
