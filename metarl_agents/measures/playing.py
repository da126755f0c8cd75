"""A team plays seeded games of any Parallel env, as it is or with its messages scrambled."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from metarl_agents.rl import running
from metarl_agents.rl.channels import alphabets_for, channel_of
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.game_lanes import Floats
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import PlayedGames, check_team, play_games
from metarl_agents.rl.scrambling import play_scrambled
from metarl_envs.games.channel import Agent, Alphabets
from metarl_envs.streams import generator

NumMessages = int | Mapping[Agent, int] | None
Hears = Mapping[Agent, Mapping[Agent, int]] | None


class NoMessages(ValueError):
    """There is no channel to measure."""


@contextmanager
def opened(team: Any, env: Any, count: int) -> Iterator[Games]:
    """`count` games of an env or a function. The env's running statistics are left as they were."""
    games = Games.for_team(team, env, count)
    try:
        check_team(team, games.agents)
        with running.kept(games.source.env):
            yield games
    finally:
        if not isinstance(env, EnvSource):
            games.source.close()


def alphabets_of(team: Any, env: Any, num_messages: NumMessages, hears: Hears) -> Alphabets | None:
    """Of the channel that the arguments declare, else the env's, else the team's own.

    None if the team's only messages are vectors.
    """
    channel, teams = channel_of(env, num_messages, hears), getattr(team, "channel", None)
    if num_messages is None and teams and not (channel and channel.num_messages):
        channel = channel_of(env, teams.num_messages, teams.hears or None)
    if channel is not None and channel.num_messages:
        return alphabets_for(env, channel)
    if getattr(team, "sends_vectors", False):
        return None
    raise NoMessages(
        "nobody in this game sends messages; declare them with num_messages, "
        "or add a channel with AddChannel"
    )


def play(team: Any, games: Games, seed: int, record: bool = False) -> PlayedGames:
    """The same seed deals the same games."""
    return play_games(team, games, generator(seed, "measures", "games"), record)


def play_both(
    team: Any, games: Games, seed: int, alphabets: Alphabets | None, record: bool = False
) -> tuple[PlayedGames, PlayedGames]:
    """The games of `play`, as they are and scrambled."""
    stream = partial(generator, seed, "measures")
    dealer = partial(stream, "games")
    return play_scrambled(team, games, dealer, stream("scrambling"), alphabets, record)


def returns(team: Any, env: Any, games: int = 1000, seed: int = 0) -> Floats:
    """The team's return in each of `games` seeded games of `env`, an env or a function."""
    with opened(team, env, games) as batch:
        return play(team, batch, seed).returns


def scrambled_returns(
    team: Any, env: Any, games: int = 1000, seed: int = 0, num_messages: NumMessages = None
) -> Floats:
    """`returns` of the same games, with each message replaced by one that carries nothing."""
    with opened(team, env, games) as batch:
        alphabets = alphabets_of(team, batch.source.env, num_messages, None)
        return play_both(team, batch, seed, alphabets)[1].returns
