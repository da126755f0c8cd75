"""An env's agents, spaces and channel as arrays, and what each agent may choose at a step."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_agents.comm.channel import by_agent, own_channel
from metarl_agents.comm.config import TeamConfig
from metarl_agents.rl.games import Games
from metarl_envs.checks import flag, known_keys
from metarl_envs.games.channel import Alphabets, Channel

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

NOTHING_YET = -1
"""The previous action and message of an agent that has taken no step."""


class Turn(NamedTuple):
    """One step of a batch of games. In training, each array starts with (games, agents)."""

    time: int
    agents: Indices
    observations: Floats
    previous: Indices
    """(..., 2): the agent's last action and message."""
    acting: Mask
    """Whose network runs."""
    choosing: Mask
    """Whose turn it is. Anybody else has only one legal action and message."""
    speaking: Mask
    legal_actions: Mask
    alphabet: Mask
    """(..., messages): those that the agent has."""
    masks: Mask | None
    """(..., messages, actions), if the env gives an `action_mask`."""

    def legal_messages(self, actions: Indices) -> Mask:
        """The messages that may go with `actions`."""
        if self.masks is None:
            return self.alphabet
        return np.take_along_axis(self.masks, actions[..., None, None], -1)[..., 0]


class Layout:
    """Agents may differ in their spaces: observations are padded, and spare choices ruled out.

    With `skips`, an agent's network runs only in its turns.
    """

    def __init__(self, games: Games, config: TeamConfig, skips: bool) -> None:
        self.agents, self.spaces = games.agents, games.spaces
        self.observation_size, self.skips = games.observation_size, skips
        self.numbers: Indices = np.array(games.numbers, np.int64)
        """What each agent is told of its place in the team."""
        self.masked = False
        """Whether the env has given action masks in training."""

        own = own_channel(games.source.env)
        sizes = config.num_messages or own.num_messages
        sizes, hears = by_agent(self.agents, sizes, config.hears or own.hears)
        sizes = dict.fromkeys(self.agents, sizes) if isinstance(sizes, int) else sizes
        known_keys("agent", [*sizes, *hears], self.agents)
        self.channel = Channel(dict.fromkeys(self.agents, 1) | sizes, hears, config.turn)
        self.alphabets = Alphabets(self.channel, self.agents, [s.joint_size for s in self.spaces])
        self.action_counts = self.alphabets.num_actions
        self.message_counts = np.where(config.mute, 1, self.alphabets.num_messages)
        self.num_actions = int(self.action_counts.max())
        self.num_messages = int(self.message_counts.max())
        heard = [self.channel.hears.get(listener, {}) for listener in self.agents]
        self.columns = np.array([[row.get(a, -1) for a in self.agents] for row in heard], np.int64)
        """Where each listener's observation shows each speaker's message, or -1."""

    def hearing(self) -> Mask:
        """The columns in which some agent's observation shows a message."""
        shown = np.zeros(self.observation_size, np.bool_)
        for listener, speaker in np.argwhere(self.columns >= 0):
            shown[self.columns[listener, speaker] :][: self.alphabets.num_messages[speaker]] = True
        return shown

    def turn(
        self,
        time: int,
        agents: Indices,
        observations: Floats,
        previous: Indices,
        playing: Mask,
        masks: Mask | None,
    ) -> Turn:
        """`masks` are over the env's own actions. Out of turn, the first legal one is played."""
        choosing = playing & self.channel.on_turn(observations)
        actions, messages = (
            np.where(choosing, counts[agents], 1)[..., None]
            for counts in (self.action_counts, self.message_counts)
        )
        legal, alphabet = (
            np.arange(self.num_actions) < actions,
            np.arange(self.num_messages) < messages,
        )
        if masks is not None:
            first = np.arange(masks.shape[-1]) == masks.argmax(-1)[..., None]
            masks = np.where(choosing[..., None], masks, first)[..., None, :]
            numbers = self._env_numbers[agents]
            masks = np.take_along_axis(masks, numbers, -1) & (numbers >= 0)
            legal = np.asarray(masks.any(-2))
            if not legal.any(-1).all():
                raise ValueError(
                    "the action_mask allows no action with message 0, as mute=True needs"
                )
        acting, speaking = choosing if self.skips else playing, messages[..., 0] > 1
        return Turn(
            time, agents, observations, previous, acting, choosing, speaking, legal, alphabet, masks
        )

    def env_actions(self, turn: Turn, actions: Indices, messages: Indices) -> Indices:
        numbers: Indices = messages * self.action_counts[turn.agents] + actions
        return numbers

    @cached_property
    def _env_numbers(self) -> Indices:
        """(agents, messages, actions): the env's number for each pair, or -1."""
        message, action = np.ogrid[: self.num_messages, : self.num_actions]
        actions, messages = self.action_counts[:, None, None], self.message_counts[:, None, None]
        return np.where((message < messages) & (action < actions), message * actions + action, -1)

    def state_dict(self) -> dict[str, Any]:
        """What a trained team needs, and an env of nothing but spaces cannot tell."""
        return {"numbers": self.numbers.tolist(), "skips": self.skips, "masked": self.masked}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.numbers = np.array(state["numbers"], np.int64)
        self.skips, self.masked = flag("skips", state["skips"]), flag("masked", state["masked"])


def best(values: Floats, legal: Mask) -> Indices:
    """The legal choice of the highest value, along the last axis."""
    choices: Indices = np.where(legal, values, -np.inf).argmax(-1)
    return choices
