"""Uniform play, which is what a team's score counts from."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from metarl_agents.rl.game_lanes import random_actions
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act, play_games
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.games.protocol import is_hashable
from metarl_envs.streams import generator

_AT_ONCE, _MOST_GAMES, _MOST_STEPS = 500, 10_000, 50_000


@dataclass(frozen=True)
class RandomTeam:
    rng: np.random.Generator

    def begin(self, games: Games, count: int) -> Act:
        return partial(random_actions, games.spaces, rng=self.rng)


def random_return(games: Games) -> float:
    """The `floor_value` of a game of ours, if it declares one, or else sampled."""
    rules = games.source.env.rules
    if (declared := getattr(rules, "floor_value", None)) is not None:
        return float(declared)
    return _sampled(rules) if is_hashable(rules) else _sampled.__wrapped__(rules)


@lru_cache(maxsize=8)
def _sampled(rules: Any) -> float:
    games, rng = Games(ParallelGame(rules), _AT_ONCE), generator(0, "random play")
    batches = math.ceil(min(_MOST_GAMES, _MOST_STEPS / rules.max_steps) / _AT_ONCE)
    return float(np.mean([play_games(RandomTeam(rng), games, rng).returns for _ in range(batches)]))
