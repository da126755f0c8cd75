"""The channel of any Parallel env, as declared by its user or itself, and checked by playing it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gymnasium.spaces import flatdim

from metarl_agents.rl.channel_evidence import Sample, contradiction, is_confirmed, likeliest_shift
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import play_games
from metarl_agents.rl.random_play import RandomTeam
from metarl_envs.adapters.spaces import action_count
from metarl_envs.checks import known_keys
from metarl_envs.games.channel import Agent, Alphabets, Channel, alphabet_sizes
from metarl_envs.streams import generator

_FIRST_LOOK, _MOST_STEPS, _MOST_NUMBERS = 64, 8_192, 2**24


def alphabets_for(env: Any, channel: Channel) -> Alphabets:
    counts = [action_count(env.action_space(agent)) for agent in env.possible_agents]
    return Alphabets(channel, env.possible_agents, counts)


def channel_of(
    env: Any,
    num_messages: int | Mapping[Agent, int] | None = None,
    hears: Mapping[Agent, Mapping[Agent, int]] | None = None,
) -> Channel | None:
    """The channel that the arguments declare, else the env's own, else None.

    Random games are played, and a declaration that they contradict is refused. A wrapper may
    have moved the columns of the channel that it passes on: they are found again or, if the
    messages show nowhere, `hears` is left empty.
    """
    stated = getattr(env, "channel", None)
    stated = stated if isinstance(stated, Channel) else None
    passed_on = stated is not None and "channel" not in dir(env)
    channel = _declared(env, stated, passed_on, num_messages, hears)
    if channel is None:
        return None
    movable, alphabets = passed_on and hears is None, alphabets_for(env, channel)
    sizes = {agent: flatdim(env.observation_space(agent)) for agent in env.possible_agents}
    known_keys("agent in the channel", [*channel.num_messages, *channel.hears], sizes)
    if (problem := _out_of_range(channel, sizes)) and not movable:
        raise ValueError(problem)
    if not channel.hears:
        return replace(channel, turn=None) if movable else channel
    for sample in _random_play(env, alphabets, sizes):
        candidate = channel
        if movable and (problem or contradiction(channel, sample)):
            candidate = likeliest_shift(channel, sample)
        if not _out_of_range(candidate, sizes) and is_confirmed(candidate, sample):
            return candidate
    if not (problem := _out_of_range(candidate, sizes) or contradiction(candidate, sample)):
        return candidate
    if not movable:
        raise ValueError(problem)
    return replace(channel, hears={}, turn=None)


def _declared(
    env: Any, stated: Channel | None, passed_on: bool, num_messages: Any, hears: Any
) -> Channel | None:
    """The env's own channel, with the parts that the arguments give in their place."""
    if num_messages is None:
        if stated is None and hears is not None:
            raise ValueError("hears needs num_messages, since this env declares no channel")
        return stated if stated is None or hears is None else replace(stated, hears=hears)
    requested = Channel(alphabet_sizes(env, num_messages), {} if hears is None else hears)
    if stated is None:
        return requested
    if requested.num_messages == stated.num_messages:
        return stated if hears is None else replace(stated, hears=requested.hears)
    if requested.num_messages and stated.num_messages and not passed_on:
        raise ValueError(
            f"this env declares num_messages={stated.num_messages}, got {num_messages!r}; "
            "leave it out"
        )
    return requested if passed_on else replace(requested, turn=stated.turn)


def _out_of_range(channel: Channel, sizes: dict[Agent, int]) -> str:
    if channel.turn is not None and channel.turn >= min(sizes.values()):
        return f"turn is column {channel.turn}, but an observation has {min(sizes.values())}"
    for listener, columns in channel.hears.items():
        for speaker, column in columns.items():
            if column + channel.num_messages[speaker] > sizes[listener]:
                return (
                    f"{listener} cannot hear {channel.num_messages[speaker]} messages of {speaker} "
                    f"from column {column}: its observation has {sizes[listener]} columns"
                )
    return ""


def _random_play(env: Any, alphabets: Alphabets, sizes: dict[Agent, int]) -> Iterator[Sample]:
    """Samples of about twice as many steps each time."""
    source, rng = EnvSource(env, lanes=1), generator(0, "channel check")
    most = min(_MOST_STEPS, max(4 * _FIRST_LOOK, _MOST_NUMBERS // sum(sizes.values())))
    count, cut, steps = 1, _FIRST_LOOK, _FIRST_LOOK
    while steps <= most:
        games = Games(source, count, scale_pictures=False)
        played = play_games(RandomTeam(rng), games, rng, record=True, cut=cut)
        yield Sample(played, alphabets.messages(played.actions), sizes)
        steps *= 2
        if played.lengths.max() == cut:
            cut *= 2
        else:
            count = math.ceil(steps / played.lengths.mean())
