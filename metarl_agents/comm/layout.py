"""How an env's agents, spaces and channel map onto the network's inputs and outputs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metarl_agents.comm.config import CommConfig, RIALConfig
from metarl_agents.comm.presets import links, own_channel
from metarl_agents.rl.games import Games
from metarl_envs.checks import fits, known_keys
from metarl_envs.games.channel import Alphabets, Channel

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

NOTHING_YET = -1
"""The previous action and message of an agent that has taken no step."""


class Seats(NamedTuple):
    """The agents who take one step of a batch of games: a row for each agent in each game."""

    step: int
    games: Indices
    agents: Indices
    observations: Floats
    previous: Indices
    """(rows, 2): each one's last action and message."""
    choosing: Mask
    """False for one who only watches."""
    legal: Mask | None
    """(rows, messages, actions); None if all are."""

    def actions(self) -> Any:
        """The legal actions (rows, actions), or None."""
        return None if self.legal is None else self.legal.any(1)

    def messages(self, actions: Indices) -> Mask | None:
        """The messages (rows, messages) that may go with `actions`."""
        return None if self.legal is None else self.legal[np.arange(len(actions)), :, actions]


class Layout:
    """Agents may differ in their spaces: observations are padded, and spare choices ruled out.

    The context is one-hot the agent, the step and the previous choices. The outputs are the
    actions' Q-values, the messages' Q-values (RIAL) or logits (DIAL), and any duelling value.
    """

    def __init__(self, games: Games, config: CommConfig) -> None:
        self.config, self.agents, self.spaces = config, games.agents, games.spaces
        self.observation_size, names = games.observation_size, list(map(str, games.agents))
        said = config.num_messages
        said = said if isinstance(said, dict) else dict.fromkeys(names, said)
        known_keys("agent", [*said, *(name for link in config.hears for name in link[:2])], names)
        self.columns = np.full((len(names), len(names)), -1, np.int64)
        """Where each listener's observation shows each speaker's message, or -1."""
        for listener, speaker, column in config.hears or links(own_channel(games.source.env)):
            self.columns[names.index(listener), names.index(speaker)] = column
        sizes = {agent: said.get(str(agent), 1) for agent in self.agents}
        hears = {
            listener: {self.agents[at]: int(row[at]) for at in np.flatnonzero(row >= 0)}
            for listener, row in zip(self.agents, self.columns, strict=True)
        }
        channel = Channel(sizes, hears, None if config.outside == "act" else config.turn)
        self.alphabets = Alphabets(channel, self.agents, [each.joint_size for each in self.spaces])
        self.message_counts = self.alphabets.num_messages
        self.action_counts = self.alphabets.num_actions

        self.num_actions = int(self.action_counts.max())
        self.num_messages = 1 if getattr(config, "mute", False) else int(self.message_counts.max())
        self.message_size = self.num_messages * (self.num_messages > 1)
        self.bits: Floats | None = None
        """(bits, messages), if DIAL has a logit for each bit of a message."""
        if getattr(config, "code", None) == "bits":
            self.message_size = (self.num_messages - 1).bit_length()
            places = np.arange(self.message_size)[:, None]
            self.bits = (np.arange(self.num_messages) >> places & 1).astype(np.float32)
        self.messages = slice(self.num_actions, self.num_actions + self.message_size)
        self.output_size = self.messages.stop + config.duelling

        message, action = np.ogrid[: self.num_messages, : self.num_actions]
        actions, messages = self.action_counts[:, None, None], self.message_counts[:, None, None]
        self._legal = (message < messages) & (action < actions)
        self._numbers = np.where(self._legal, message * actions + action, 0)
        self.masked = False
        """Whether the env has given action masks in training."""
        self.all_legal = bool(self._legal.all()) and len(set(self.message_counts)) == 1
        """Whether all agents have the same choices."""

        recalled = [self.num_actions, self.message_size * isinstance(config, RIALConfig)]
        recalled = [(size + bool(size)) * config.previous_action for size in recalled]
        parts = [0, config.agent_number * len(names), config.clock, *recalled]
        *self._starts, self.context_size = np.cumsum(parts).tolist()
        self.numbers, self.steps = slice(*self._starts[:2]), slice(*self._starts[1:3])
        self.later_steps = slice(self._starts[1] + 1, self._starts[2])
        fits("the inputs of one game", len(names) * (self.observation_size + self.context_size))

    def hearing(self) -> Mask:
        """The columns in which some agent's observation shows a message."""
        shown = np.zeros(self.observation_size, np.bool_)
        for listener, speaker in np.argwhere(self.columns >= 0):
            shown[self.columns[listener, speaker] :][: self.message_counts[speaker]] = True
        return shown

    def in_turn(self, observations: Floats) -> Any:
        """Who has a choice to make: a mask (...), or True for all."""
        return self.config.outside == "act" or observations[..., self.config.turn] > 0.5

    def seats(
        self,
        step: int,
        games: Indices,
        agents: Indices,
        observations: Floats,
        previous: Indices,
        masks: Mask | None,
    ) -> Seats:
        legal = None if self.all_legal and masks is None else self._legal[agents]
        choosing = np.ones(len(agents), np.bool_) & self.in_turn(observations)
        if legal is not None and masks is not None:
            legal &= masks[np.arange(len(agents))[:, None, None], self._numbers[agents]]
            if not legal.any((1, 2)).all():
                muted = " with message 0, as mute=True needs" * getattr(self.config, "mute", False)
                raise ValueError(f"the action_mask allows no action{muted}, but the game goes on")
        return Seats(step, games, agents, observations, previous, choosing, legal)

    def context(self, seats: Seats, only: Any = slice(None)) -> Floats:
        """(rows, context_size), for all seats or `only` some."""
        step, agents, previous = seats.step, seats.agents[only], seats.previous[only]
        _, clock_at, action_at, message_at = self._starts
        context = np.zeros((len(agents), self.context_size), np.float32)
        rows = np.arange(len(agents))
        if clock_at:
            context[rows, agents] = 1
        if action_at > clock_at:
            context[:, min(clock_at + step, action_at - 1)] = 1
        if message_at > action_at:
            context[rows, action_at - NOTHING_YET + previous[:, 0]] = 1
        if self.context_size > message_at:
            context[rows, message_at - NOTHING_YET + previous[:, 1]] = 1
        return context

    def heard(self, observations: Any) -> Any:
        """The one-hot message (rows, messages) that a choice toggles."""
        return observations[:, self.config.toggle_column :][:, : self.num_messages]

    def env_actions(self, seats: Seats, choices: Indices) -> Indices:
        """The numbers of the env's actions, for `choices` (rows, 2) of action and message."""
        actions, messages = choices.T
        if self.config.toggle:
            messages = messages ^ self.heard(seats.observations).argmax(1)
        numbers: Indices = messages * self.action_counts[seats.agents] + actions
        return numbers


def best(values: Floats, legal: Mask | None) -> Indices:
    """The legal column of each row that has the highest value."""
    chosen: Indices = (values if legal is None else np.where(legal, values, -np.inf)).argmax(1)
    return chosen


def idle(masks: Mask | None, shape: tuple[int, ...]) -> Indices:
    """What one who has no choice to make plays: the first legal action."""
    return np.zeros(shape, np.int64) if masks is None else masks.argmax(-1).astype(np.int64)
