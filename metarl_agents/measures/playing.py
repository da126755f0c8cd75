"""A team plays seeded games of any Parallel env, as it is or with its messages scrambled."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games, Wave
from metarl_envs.actions import choices
from metarl_envs.adapters.game_channel import alphabets_for, channel_of
from metarl_envs.games.channel import Agent, Channel, Indices, Mask, Scrambler
from metarl_envs.streams import generator

Floats = NDArray[np.float64]
NumMessages = int | Mapping[Agent, int] | None
Hears = Mapping[Agent, Mapping[Agent, int]] | None
Relay = Callable[[int, Wave, Indices], Indices]
"""From the step, the games and the team's actions (games, agents), the actions to play."""


class NoMessages(ValueError):
    """There is no channel to measure."""


@dataclass(frozen=True)
class Seat:
    """One agent of a team in many games, grouped by the steps that it has missed."""

    team: Any
    agent: int
    name: Agent
    observation_size: int
    action_count: int
    groups: list[tuple[Indices, Any]]
    """Each group's games, and the agent's memory with a row for each of them."""

    @classmethod
    def taken(cls, team: Any, games: Games, agent: int, count: int) -> "Seat":
        spaces, memory = games.spaces[agent], team.start(agent)[np.zeros(count, np.int64)]
        sizes = spaces.input_size, spaces.joint_size
        return cls(team, agent, games.agents[agent], *sizes, [(np.arange(count), memory)])

    def step(
        self, observations: NDArray[Any], playing: Mask, masks: Mask | None, kept: Mask
    ) -> tuple[Indices, "Seat"]:
        """The agent's actions (games,), and the seat afterwards, with only the `kept` games."""
        actions, groups = np.zeros(len(playing), np.int64), []
        for rows, memory in self.groups:
            if len(away := np.flatnonzero(kept[rows] & ~playing[rows])):
                wait = getattr(self.team, "wait", lambda memory: memory)
                groups.append((rows[away], wait(memory[away])))
            if len(here := np.flatnonzero(kept[rows] & playing[rows])):
                games = rows[here]
                seen = observations[games, : self.observation_size]
                legal = () if masks is None else (masks[games, : self.action_count],)
                answers, after = self.team.respond(self.agent, memory[here], seen, *legal)
                try:
                    actions[games] = choices(answers, self.action_count, games.shape)
                except ValueError as error:
                    raise ValueError(f"{self.name}: {error}") from None
                groups.append((games, after))
        return actions, replace(self, groups=groups)


def is_deterministic(team: Any) -> bool:
    """A team that draws its actions says so, and is then never enumerated or asked twice."""
    return bool(getattr(team, "deterministic", True))


def check_team(team: Any, agents: list[Agent]) -> None:
    if isinstance(team, type) or not (hasattr(team, "start") and hasattr(team, "respond")):
        hint = "pass its team()" if hasattr(team, "team") else "for a function, use Memoryless"
        raise TypeError(f"a team is an object with start and respond, got {team!r:.80}; {hint}")
    if (own := list(getattr(team, "agents", agents))) != agents:
        raise ValueError(f"this team's agents are {own}, but the env's are {agents}")


@contextmanager
def opened(team: Any, env: Any, count: int) -> Iterator[Games]:
    """`count` games of an env or a function. The env's running statistics are left as they were."""
    games = Games(env, count, scale_pictures=getattr(team, "scale_pictures", True))
    try:
        check_team(team, games.agents)
        with running.kept(games.source.env):
            yield games
    finally:
        if not isinstance(env, EnvSource):
            games.source.close()


def seated(team: Any, games: Games, wave: Wave) -> Callable[[], Indices]:
    """A function that gives the team's actions (games, agents) at each step of `wave`."""
    seats = [Seat.taken(team, games, agent, wave.count) for agent in range(len(games.agents))]

    def act() -> Indices:
        actions, live = np.zeros(wave.playing.shape, np.int64), np.asarray(wave.playing.any(axis=1))
        for agent, seat in enumerate(seats):
            masks = None if wave.masks is None else wave.masks[:, agent]
            seen, playing = wave.observations[:, agent], wave.playing[:, agent]
            actions[:, agent], seats[agent] = seat.step(seen, playing, masks, live)
        return actions

    return act


def play(team: Any, games: Games, seed: int, relay: Relay | None = None) -> Floats:
    """The return (games,) of each game. The same seed deals the same games."""
    totals = []
    for wave in games.waves(generator(seed, "measures", "games")):
        act, total, step = seated(team, games, wave), np.zeros(wave.count), 0
        while wave.playing.any():
            total += wave.step(act() if relay is None else relay(step, wave, act()))
            step += 1
        totals.append(total)
    return np.concatenate(totals)


def channel_for(team: Any, env: Any, num_messages: NumMessages, hears: Hears) -> Channel:
    """The channel that the arguments declare, else the env's, else the team's own."""
    channel, teams = channel_of(env, num_messages, hears), getattr(team, "channel", None)
    if num_messages is None and teams and not (channel and channel.num_messages):
        channel = channel_of(env, teams.num_messages, teams.hears or None)
    if channel is None or not channel.num_messages:
        raise NoMessages(
            "nobody in this game sends messages; declare them with num_messages, "
            "or add a channel with AddChannel"
        )
    return channel


def speaking(channel: Channel, wave: Wave) -> Mask:
    return wave.playing & channel.on_turn(wave.observations)


def play_scrambled(team: Any, games: Games, seed: int, scrambler: Scrambler) -> Floats:
    """The returns with other messages, from a scrambler that has recorded the team's own."""

    def relay(step: int, wave: Wave, actions: Indices) -> Indices:
        return scrambler.scrambled(step, actions, speaking(scrambler.channel, wave), wave.masks)

    return play(team, games, seed, relay)


def scrambler_for(env: Any, channel: Channel, seed: int) -> Scrambler:
    return Scrambler(alphabets_for(env, channel), generator(seed, "measures", "scrambling"))


def returns(team: Any, env: Any, games: int = 1000, seed: int = 0) -> Floats:
    """The team's return in each of `games` seeded games of `env`, an env or a function."""
    with opened(team, env, games) as batch:
        return play(team, batch, seed)


def scrambled_returns(
    team: Any, env: Any, games: int = 1000, seed: int = 0, num_messages: NumMessages = None
) -> Floats:
    """`returns` of the same games, with each message replaced by one that carries nothing."""
    with opened(team, env, games) as batch:
        channel = channel_for(team, batch.source.env, num_messages, None)
        scrambler = scrambler_for(batch.source.env, channel, seed)

        def record(step: int, wave: Wave, actions: Indices) -> Indices:
            scrambler.record(step, actions, speaking(channel, wave))
            return actions

        play(team, batch, seed, record)
        return play_scrambled(team, batch, seed, scrambler)
