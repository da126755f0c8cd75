"""A team's return: exact where the env can tell it, else the mean of seeded games."""

from functools import partial
from typing import Any

from metarl_agents.comm.config import TeamConfig
from metarl_agents.rl import running
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import is_deterministic, play_games
from metarl_agents.rl.random_play import random_return
from metarl_agents.rl.scrambling import play_scrambled
from metarl_envs.games.channel import Alphabets
from metarl_envs.intervals import mean_of
from metarl_envs.streams import generator


def exact_return(team: Any, games: Games, config: TeamConfig) -> float | None:
    cut = config.max_steps
    if not (games.native and is_deterministic(team)) or (cut and cut < games.length()):
        return None
    value = games.source.env.exact_value(team)
    return None if value is None else float(value)


def score(
    team: Any, games: Games, config: TeamConfig, split: str, exact: bool, channel: Alphabets | None
) -> dict[str, float]:
    """`greedy_return`, its interval if it is sampled, and where it stands to a stated optimum.

    Sampled games depend on the seed and on `split` alone, so the games that choose the best team
    are the same each time, and are not those that report it. `channel` adds `scrambled_return`.
    """
    dealer, cut = partial(generator, config.seed, "comm", split), config.max_steps
    value = exact_return(team, games, config) if exact else None
    scores, played, steps = {}, None, games.source.steps
    with running.kept(games.source.env):
        if channel is not None:
            rng = generator(config.seed, "comm", "scramble")
            played, scrambled = play_scrambled(team, games, dealer, rng, channel, cut=cut)
            scores["scrambled_return"] = float(scrambled.returns.mean())
        if value is None:
            value, (low, high) = mean_of(
                (played or play_games(team, games, dealer(), cut=cut)).returns
            )
            scores |= {"ci95_low": low, "ci95_high": high}
    games.source.steps = steps  # only training counts
    if games.native and (stated := games.source.env.optimal_value) is not None:
        optimum, floor = float(stated), random_return(games)
        scores["oracle_return"] = optimum
        scores |= {"score": (value - floor) / (optimum - floor)} if optimum > floor else {}
        scores |= {"share_of_optimum": value / optimum} if optimum > 0 else {}
    return {"greedy_return": value} | scores
