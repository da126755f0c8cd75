"""All that a team saw and did in some games."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.measures.playing import (
    Floats,
    Hears,
    NumMessages,
    Seat,
    channel_for,
    opened,
    play,
)
from metarl_agents.rl.games import Games, Wave
from metarl_envs.adapters.game_channel import alphabets_for, find_hears
from metarl_envs.checks import fits, one_of
from metarl_envs.games.channel import Agent, Alphabets, Channel, Indices, Mask


@dataclass(frozen=True)
class Transcript:
    """Arrays are (games, steps, agents, ...), padded with zeros."""

    agents: list[Agent]
    alphabets: Alphabets
    observations: NDArray[np.float32]
    playing: Mask
    actions: Indices
    masks: Mask | None
    returns: Floats
    """(games,)"""
    seats: list[Seat]
    """The team's agents before the first step, to be asked again."""

    @property
    def channel(self) -> Channel:
        return self.alphabets.channel

    @cached_property
    def messages(self) -> Indices:
        return self.alphabets.messages(self.actions)

    @cached_property
    def on_turn(self) -> Mask:
        return self.playing & self.channel.on_turn(self.observations)

    def speaker_number(self, speaker: Agent) -> int:
        return self.agents.index(one_of("speaker", speaker, self.channel.num_messages))

    def seen(self, agent: int) -> NDArray[np.float32]:
        """(games, steps, the agent's own size)"""
        return self.observations[:, :, agent, : self.seats[agent].observation_size]

    def listeners(self, speaker: Agent) -> list[Agent]:
        return [listener for listener, heard in self.channel.hears.items() if speaker in heard]

    def delivered(self, speaker: Agent, listener: Agent | None = None) -> Mask:
        """(games, steps): the speaker's turns after which the listener, or anyone, could hear."""
        listeners = self.listeners(speaker) or self.agents if listener is None else [listener]
        listening = self.on_turn[:, 1:, [self.agents.index(each) for each in listeners]].any(axis=2)
        spoke = self.on_turn[:, :, self.speaker_number(speaker)]
        return spoke & np.pad(listening, ((0, 0), (0, 1)))


def transcribe(
    team: Any,
    env: Any,
    games: int = 1000,
    seed: int = 0,
    num_messages: NumMessages = None,
    hears: Hears = None,
) -> Transcript:
    """Play the games of `returns`, and keep them."""
    with opened(team, env, games) as batch:
        return record(team, batch, seed, num_messages, hears)


def record(
    team: Any, games: Games, seed: int, num_messages: NumMessages, hears: Hears
) -> Transcript:
    env = games.source.env
    channel = channel_for(team, env, num_messages, hears)
    if not channel.hears:
        channel = dataclasses.replace(channel, hears=find_hears(env, channel))
    frames: list[tuple[slice, int, Any, Any, Any, Any]] = []
    row_size = games.count * len(games.agents) * games.observation_size

    def keep(step: int, wave: Wave, actions: Indices) -> Indices:
        fits("the transcript (ask for fewer games)", row_size * (step + 1))
        rows = frames[-1][0] if frames else slice(0, 0)
        rows = rows if step else slice(rows.stop, rows.stop + wave.count)
        frames.append((rows, step, wave.observations, wave.playing, actions, wave.masks))
        return actions

    totals = play(team, games, seed, keep)
    shape = games.count, 1 + max(frame[1] for frame in frames), len(games.agents)
    observations = np.zeros((*shape, games.observation_size), np.float32)
    playing, actions, masks = np.zeros(shape, np.bool_), np.zeros(shape, np.int64), None
    for rows, step, seen, present, chosen, legal in frames:
        playing[rows, step], actions[rows, step] = present, chosen
        observations[rows, step] = seen * present[..., None]
        if legal is not None:
            masks = np.ones((*shape, legal.shape[-1]), np.bool_) if masks is None else masks
            masks[rows, step] = legal
    seats = [Seat.taken(team, games, agent, games.count) for agent in range(shape[2])]
    alphabets = alphabets_for(env, channel)
    return Transcript(games.agents, alphabets, observations, playing, actions, masks, totals, seats)
