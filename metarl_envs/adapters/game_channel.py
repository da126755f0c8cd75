"""The channel of any Parallel env, as declared by its user or itself, and checked by playing it."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.adapters.native import is_untouched
from metarl_envs.adapters.spaces import action_count, legal_actions, numbered_action
from metarl_envs.checks import known_keys, whole
from metarl_envs.games.channel import Agent, Alphabets, Channel
from metarl_envs.games.evidence import Played, contradiction, is_confirmed, likeliest_shift
from metarl_envs.games.protocol import is_hashable
from metarl_envs.streams import generator

_FIRST_LOOK, _MOST_STEPS, _MOST_NUMBERS = 64, 8_192, 2**25


def alphabet_sizes(env: Any, num_messages: int | Mapping[Agent, int]) -> dict[Agent, int]:
    """`num_messages` by agent, from one number for all or from a dict."""
    if not isinstance(num_messages, Mapping):
        return dict.fromkeys(env.possible_agents, whole("num_messages", num_messages, 1))
    known_keys("agent in num_messages", num_messages, env.possible_agents)
    return dict(num_messages)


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
    if channel is stated and _is_ours(env) and is_hashable(env.rules):
        return _checked_rules(env.rules)
    return _checked(env, channel, movable=passed_on and hears is None)


def _is_ours(env: Any) -> bool:
    """Whether the env is nothing but its rules."""
    return isinstance(env, ParallelGame) and is_untouched(env)


@functools.lru_cache(maxsize=32)
def _checked_rules(rules: Any) -> Channel:
    return _checked(ParallelGame(rules), rules.channel, movable=False)


def _checked(env: Any, channel: Channel, movable: bool) -> Channel:
    alphabets, sizes = alphabets_for(env, channel), _observation_sizes(env)
    known_keys("agent in the channel", [*channel.num_messages, *channel.hears], sizes)
    if (problem := _out_of_range(channel, sizes)) and not movable:
        raise ValueError(problem)
    if not channel.hears:
        return dataclasses.replace(channel, turn=None) if movable else channel
    for played in _random_play(env, alphabets, sizes):
        candidate = channel
        if movable and (problem or contradiction(channel, played)):
            candidate = likeliest_shift(channel, played)
        if not _out_of_range(candidate, sizes) and is_confirmed(candidate, played):
            return candidate
    if not (problem := _out_of_range(candidate, sizes) or contradiction(candidate, played)):
        return candidate
    if not movable:
        raise ValueError(problem)
    return dataclasses.replace(channel, hears={}, turn=None)


def _declared(
    env: Any, stated: Channel | None, passed_on: bool, num_messages: Any, hears: Any
) -> Channel | None:
    """The env's own channel, with the parts that the arguments give in their place."""
    if num_messages is None:
        if stated is None and hears is not None:
            raise ValueError("hears needs num_messages, since this env declares no channel")
        return (
            stated if stated is None or hears is None else dataclasses.replace(stated, hears=hears)
        )
    requested = Channel(alphabet_sizes(env, num_messages), {} if hears is None else hears)
    if stated is None:
        return requested
    if requested.num_messages == stated.num_messages:
        return stated if hears is None else dataclasses.replace(stated, hears=requested.hears)
    if requested.num_messages and stated.num_messages and not passed_on:
        raise ValueError(
            f"this env declares num_messages={stated.num_messages}, got {num_messages!r}; "
            "leave it out"
        )
    return requested if passed_on else dataclasses.replace(requested, turn=stated.turn)


def _observation_sizes(env: Any) -> dict[Agent, int]:
    return {agent: spaces.flatdim(env.observation_space(agent)) for agent in env.possible_agents}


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


def _random_play(env: Any, alphabets: Alphabets, sizes: dict[Agent, int]) -> Iterator[Played]:
    """All the play so far, each time that it has doubled."""
    if _is_ours(env):
        env = ParallelGame(env.rules)  # the user's may be in mid-game, or printing its frames
    rng, agents = generator(0, "channel check"), list(sizes)
    most = min(_MOST_STEPS, max(4 * _FIRST_LOOK, _MOST_NUMBERS // sum(sizes.values())))
    before: Any
    after: Any
    before, after = ({a: np.zeros((most, sizes[a]), np.float32) for a in agents} for _ in range(2))
    actions = np.zeros((most, len(agents)), np.int64)
    acted, lived = np.zeros((2, most, len(agents)), np.bool_)
    counts, look = alphabets.num_messages * alphabets.num_actions, _FIRST_LOOK
    playing: list[Agent] = []
    for row in range(most):
        if not playing:
            seen, infos = env.reset(seed=int(rng.integers(2**31)))
            playing = list(env.agents)
        actions[row], chosen = rng.integers(counts), {}
        for number, agent in enumerate(agents):
            if agent in playing:
                space = env.action_space(agent)
                legal = legal_actions(space, seen[agent], infos.get(agent))
                if legal is not None and legal.any():
                    actions[row, number] = rng.choice(np.flatnonzero(legal))
                chosen[agent] = numbered_action(space, actions.item(row, number))
                before[agent][row] = spaces.flatten(env.observation_space(agent), seen[agent])
                acted[row, number] = True
        seen, _, terminated, truncated, infos = env.step(chosen)
        playing = [a for a in env.agents if not (terminated.get(a) or truncated.get(a))]
        for agent in playing:
            after[agent][row] = spaces.flatten(env.observation_space(agent), seen[agent])
            lived[row, agents.index(agent)] = True
        if row + 1 in (look, most):
            look, messages = 2 * look, alphabets.messages(actions[: row + 1])
            yield Played(agents, before, messages, after, acted[: row + 1], lived[: row + 1])
