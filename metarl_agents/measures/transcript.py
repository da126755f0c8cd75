"""All that a team saw, said and did in some games."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.measures.playing import (
    Hears,
    NoMessages,
    NumMessages,
    alphabets_of,
    opened,
    play,
)
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import PlayedGames
from metarl_envs.checks import one_of
from metarl_envs.games.channel import Agent, Alphabets, Mask


class Transcript:
    """Arrays are (games, steps, agents, ...), padded with zeros; `returns` is (games,)."""

    def __init__(self, team: Any, games: Games, played: PlayedGames, alphabets: Alphabets) -> None:
        self.team, self.games, self.agents = team, games, games.agents
        self.alphabets, self.channel = alphabets, alphabets.channel
        self.observations, self.actions = played.observations, played.actions
        self.playing, self.new, self.masks = played.playing, played.new, played.masks
        self.running, self.returns = played.running, played.returns
        self.messages = alphabets.messages(self.actions)
        self.on_turn: Mask = self.playing & self.channel.on_turn(self.observations)

    def speaker_number(self, speaker: Agent) -> int:
        return self.agents.index(one_of("speaker", speaker, self.channel.num_messages))

    def seen(self, agent: int) -> NDArray[np.float32]:
        """(games, steps, the agent's own size)"""
        return self.observations[:, :, agent, : self.games.spaces[agent].input_size]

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
        if (alphabets := alphabets_of(team, batch.source.env, num_messages, hears)) is None:
            raise NoMessages("this team's messages are vectors; a transcript is of symbols")
        return Transcript(team, batch, play(team, batch, seed, record=True), alphabets)
