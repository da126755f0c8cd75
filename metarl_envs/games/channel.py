"""A game's channel: who speaks, in what alphabet, where it is heard, and what may befall it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs.arrays import Array, where
from metarl_envs.checks import known_keys, real, whole

Agent = Any
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Channel:
    """What a game says about its messages. An action is `message * num_actions + action`."""

    num_messages: Mapping[Agent, int]
    """Each speaker's alphabet. One who is not named, or has a single message, is silent."""
    hears: Mapping[Agent, Mapping[Agent, int]] = field(default_factory=dict)
    """Listener → speaker → first column of the message, one-hot, in the next flat observation."""
    turn: int | None = None
    """A column of an agent's own observation. Where it is 0, the agent neither acts nor hears."""
    noise: float = 0.0
    """The chance that the game replaces a message by one drawn uniformly from the alphabet."""
    cost: float = 0.0
    """What the game takes from the team's reward for each message other than 0."""

    def __post_init__(self) -> None:
        sizes = {
            agent: whole(f"num_messages of {agent}", size, 1)
            for agent, size in _by_agent("num_messages", self.num_messages).items()
        }
        hears: dict[Agent, dict[Agent, int]] = {}
        for listener, columns in _by_agent("hears", self.hears).items():
            for speaker, column in _by_agent(f"hears[{listener!r}]", columns).items():
                if speaker not in sizes:
                    raise ValueError(f"{listener} hears {speaker}, who is not in num_messages")
                column = whole(f"hears[{listener!r}][{speaker!r}]", column, 0)
                if sizes[speaker] > 1:
                    hears.setdefault(listener, {})[speaker] = column
        vars(self).update(
            num_messages={agent: size for agent, size in sizes.items() if size > 1},
            hears=hears,
            turn=None if self.turn is None else whole("turn", self.turn, 0),
            noise=real("noise", self.noise, 0, 1),
            cost=real("cost", self.cost, 0),
        )

    def on_turn(self, observations: NDArray[Any]) -> Mask:
        """Whether the owner of each observation (..., size) acts and hears now."""
        if self.turn is None:
            return np.ones(observations.shape[:-1], np.bool_)
        return observations[..., self.turn] > 0.5  # halfway, so that noise does not give a turn


def _by_agent(name: str, given: object) -> Mapping[Agent, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict by agent, got {given!r}")
    return given


def alphabet_sizes(env: Any, num_messages: int | Mapping[Agent, int]) -> dict[Agent, int]:
    """`num_messages` by agent, from one number for all or from a dict."""
    if not isinstance(num_messages, Mapping):
        return dict.fromkeys(env.possible_agents, whole("num_messages", num_messages, 1))
    known_keys("agent in num_messages", num_messages, env.possible_agents)
    return dict(num_messages)


class Alphabets:
    """A channel's arithmetic on actions of shape (..., agents), numbered from 0."""

    def __init__(
        self, channel: Channel, agents: Sequence[Agent], action_counts: Sequence[int]
    ) -> None:
        self.channel = channel
        sizes = [channel.num_messages.get(agent, 1) for agent in agents]
        for agent, size, count in zip(agents, sizes, action_counts, strict=True):
            if count % size:
                raise ValueError(
                    f"{agent} has {count} actions, which num_messages={size} does not divide; "
                    "an action must be message * num_actions + action"
                )
        self.num_messages: Indices = np.array(sizes, np.int64)
        self.num_actions: Indices = np.array(action_counts, np.int64) // self.num_messages

    def messages(self, actions: Array) -> Array:
        return actions // self.num_actions

    def with_messages(self, actions: Array, messages: Array) -> Array:
        """`actions` with other messages in place of their own."""
        return messages * self.num_actions + actions % self.num_actions

    def garbled(self, actions: Array, rng: Any) -> Array:
        """The actions as they come out of the channel's noise."""
        struck, other = rng.random((2, *actions.shape))
        noisy = self.with_messages(actions, (other * self.num_messages).astype(int))
        return where(struck < self.channel.noise, noisy, actions)

    def costs(self, actions: Array) -> Array:
        """What each agent's message costs."""
        return (actions >= self.num_actions) * self.channel.cost
