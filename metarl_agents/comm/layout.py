"""How an env's agents, observations and actions map onto the network's inputs and outputs."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from metarl_agents.comm.config import CommConfig, RIALConfig
from metarl_agents.comm.presets import check_is_parallel
from metarl_envs.checks import fits, whole
from metarl_envs.limits import MAX_ACTIONS

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

NOTHING_YET = -1
"""The previous action and message of an agent that has taken no step."""


class Layout:
    """Agents may differ in their spaces: observations are padded, and spare actions ruled out.

    An input row is the observation, then one-hot the agent, the step and the previous choices.
    An output row is the actions' Q-values, then the messages' Q-values (RIAL) or a logit for each
    message bit (DIAL).
    """

    def __init__(self, env: Any, config: CommConfig) -> None:
        check_is_parallel(env)
        self.config = config
        self.agents = list(getattr(env, "possible_agents", ()))
        if not self.agents:
            raise ValueError(f"RIAL and DIAL need the env's possible_agents, and {env} has none")
        self.shapes = [_observation_shape(env, agent) for agent in self.agents]
        choices = [_action_space(env, agent, config.num_messages) for agent in self.agents]
        self.idle_actions = np.array([space.start for space in choices], np.intp)
        self.action_counts = (
            np.array([space.n for space in choices], np.intp) // config.num_messages
        )
        self.num_actions = int(self.action_counts.max())
        self.observation_size = max(math.prod(shape) for shape in self.shapes)

        self.switch = slice(1, 1 + config.num_messages)
        """Where the riddle's observations show the switch."""
        self._settings = np.arange(config.num_messages, dtype=np.float32)

        self.message_values = self.message_bits = 0
        if not isinstance(config, RIALConfig):
            self.message_bits = config.num_messages.bit_length() - 1
            if config.num_messages != 1 << self.message_bits:
                raise ValueError(
                    f"DIAL sends bits: num_messages must be a power of 2, got {config.num_messages}"
                )
        elif config.num_messages > 1 and not config.mute:
            self.message_values = config.num_messages
        self.output_size = self.num_actions + self.message_values + self.message_bits

        previous = config.previous_action * np.array([self.num_actions, self.message_values])
        numbers = config.agent_number * len(self.agents)
        sizes = [self.observation_size, numbers, config.clock, *previous + (previous > 0)]
        *self._offsets, self.input_size = np.cumsum(sizes).tolist()
        self.clock = slice(*self._offsets[1:3])
        """Where the inputs hold the step number."""
        fits("the inputs of one game", len(self.agents) * self.input_size)

    def flatten(self, agent: int, observation: Any) -> Floats:
        """One observation as a row of `observation_size`."""
        try:
            given = np.asarray(observation, np.float32)
        except (TypeError, ValueError):
            raise ValueError(
                f"the observation of {self.agents[agent]} must be numbers, got {observation!r}"
            ) from None
        if given.shape != self.shapes[agent]:
            raise ValueError(
                f"the observation of {self.agents[agent]} must have shape {self.shapes[agent]}, "
                f"got {given.shape}"
            )
        row = np.zeros(self.observation_size, np.float32)
        row[: given.size] = given.ravel()
        return row

    def inputs(self, observations: Floats, agents: Indices, day: int, previous: Indices) -> Floats:
        """Rows (rows, input_size). `previous` is (rows, 2): the last action and message."""
        agent_at, clock_at, action_at, message_at = self._offsets
        inputs, rows = np.zeros((len(agents), self.input_size), np.float32), np.arange(len(agents))
        inputs[:, :agent_at] = observations
        if self.config.agent_number:
            inputs[rows, agent_at + agents] = 1
        if self.config.clock:
            inputs[:, clock_at + min(day, self.config.clock - 1)] = 1
        if self.config.previous_action:
            inputs[rows, action_at - NOTHING_YET + previous[:, 0]] = 1
            if self.message_values:
                inputs[rows, message_at - NOTHING_YET + previous[:, 1]] = 1
        return inputs

    def choosing(self, observations: Floats) -> Mask:
        """Who has a choice to make. The others take action 0 and send message 0."""
        if self.config.outside == "act":
            return np.ones(observations.shape[:-1], np.bool_)
        return np.not_equal(observations[..., 0], 0)

    def best(self, outputs: Floats, agents: Indices, choosing: Mask) -> Indices:
        """The greedy action and message (rows, 2). A DIAL bit is 1 where sigmoid(logit) > 1/2."""
        values, rest = outputs[:, : self.num_actions], outputs[:, self.num_actions :]
        if self.action_counts.min() < self.num_actions:
            allowed = np.arange(self.num_actions) < self.action_counts[agents, None]
            values = np.where(allowed, values, -np.inf)
        best = np.empty((len(outputs), 2), np.intp)
        best[:, 0] = values.argmax(1)
        best[:, 1] = rest.argmax(1) if self.message_values else whole_bits(rest)
        best *= choosing[:, None]
        return best

    def heard(self, observations: Floats) -> Indices:
        """The setting of the riddle's switch (rows,), or 0 outside the room."""
        return (observations[:, self.switch] @ self._settings).astype(np.intp)

    def env_actions(self, choices: Indices, agents: Indices, observations: Floats) -> Indices:
        """What the env takes, given actions and messages (rows, 2)."""
        messages = choices[:, 1] ^ self.heard(observations) if self.config.toggle else choices[:, 1]
        numbers: Indices = messages * self.action_counts[agents] + choices[:, 0]
        return numbers + self.idle_actions[agents]


def whole_bits(logits: Floats) -> Indices:
    """Messages (rows,) whose bits, lowest first, are set where `logits` (rows, bits) exceed 0."""
    return np.dot(logits > 0, 1 << np.arange(logits.shape[1]))  # type: ignore[no-any-return]


def _observation_shape(env: Any, agent: Any) -> tuple[int, ...]:
    space = env.observation_space(agent)
    if not isinstance(space, spaces.Box) or not math.prod(space.shape):
        raise TypeError(
            f"RIAL and DIAL need Box observations, but {agent} has {space}; "
            "flatten them in a wrapper"
        )
    return space.shape


def _action_space(env: Any, agent: Any, num_messages: int) -> "spaces.Discrete[Any]":
    space = env.action_space(agent)
    if not isinstance(space, spaces.Discrete):
        raise TypeError(f"RIAL and DIAL need Discrete actions, but {agent} has {space}")
    if space.n % num_messages:
        raise ValueError(
            f"actions are read as message * num_actions + action, but the {space.n} actions of "
            f"{agent} are no multiple of num_messages={num_messages}"
        )
    whole(f"the number of actions of {agent}", space.n // num_messages, 1, MAX_ACTIONS)
    return space
