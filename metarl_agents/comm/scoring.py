"""The greedy team's return: exact on a small riddle, else the mean of seeded games."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from metarl_agents.comm.games import Games
from metarl_agents.comm.network import Network
from metarl_agents.comm.team import Team
from metarl_agents.comm.unroll import play, returns
from metarl_envs import SwitchRules, exact, native_vector
from metarl_envs.games.switch.values import enumerable
from metarl_envs.streams import generator


def riddle_rules(env: Any) -> SwitchRules | None:
    """The rules, if `env` is the riddle with nothing around it that could change them."""
    rules: SwitchRules | None = None if native_vector(env, 1) is None else env.rules
    return rules


def score(network: Network, env: Any, games: Callable[[], Games], split: str) -> dict[str, float]:
    """`greedy_return`, its interval if it is sampled, and on the riddle its share of the oracle's.

    Sampled games depend on the seed and on `split` alone, so the games that choose the best team
    are the same each time, and are not those that report it.
    """
    config, rules = network.config, riddle_rules(env)
    rng = generator(config.seed, "comm", split)
    if rules is not None:
        seed = int(rng.integers(2**63))
        value = exact.team_value(Team(network), rules, config.score_games, seed)
        mean, margin = value.mean, None if enumerable(rules) else value.ci95[1] - value.mean
    else:
        batch, played = games(), []
        for _ in range(math.ceil(config.score_games / batch.count)):
            batch.reset(rng)
            played.append(returns(play(network, batch, None)))
        totals = np.concatenate(played)
        error = totals.std(ddof=1) / math.sqrt(len(totals))
        mean, margin = float(totals.mean()), float(NormalDist().inv_cdf(0.975) * error)
    found = {"greedy_return": mean}
    if margin is not None:
        found |= {"ci95_low": mean - margin, "ci95_high": mean + margin}
    if rules is not None and (oracle := float(exact.oracle_value(rules))):
        found |= {"oracle_return": oracle, "score": mean / oracle}
    return found
