"""A trained team, playing through the PettingZoo API or answering an exact evaluator."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices, Mask, idle
from metarl_agents.comm.network import Network
from metarl_agents.comm.play import Greedy
from metarl_envs.checks import known_keys
from metarl_envs.games.channel import Channel

_ROWS_AT_ONCE = 512  # what stays in a core's cache
_MOST_KEPT, _LARGEST_KEPT = 4_096, 512
"""Histories recur in a small game, so a team keeps this many answers to so few numbers."""

Answer = tuple[Indices, Floats, Indices]
"""The env's actions, and the new `Memory.hidden` and `Memory.previous`."""


@dataclass(frozen=True)
class Memory:
    """What is remembered after each of several histories of the same length."""

    step: int
    hidden: Floats
    """(rows, depth * width)"""
    previous: Indices
    """(rows, 2): the last action and message."""

    def __getitem__(self, rows: Any) -> "Memory":
        return Memory(self.step, self.hidden[rows], self.previous[rows])


class Team:
    """Greedy agents that each act on their own history alone, and send whole messages.

    A team holds a copy of the weights on the CPU, so further training leaves it as it is.
    """

    def __init__(self, network: Network) -> None:
        self._layout = layout = network.layout
        self._network = copy.deepcopy(network, {id(layout): layout}).cpu().eval()
        self.agents = list(layout.agents)
        self.num_agents, self.scale_pictures = len(self.agents), layout.config.scale_pictures
        self._numbers = {agent: number for number, agent in enumerate(self.agents)}
        self._answers: dict[Any, Answer] = {}
        config = layout.config
        alike = config.share_parameters and not config.agent_number and layout.all_legal
        self._distinct = not alike or network.standardiser is not None
        self.reset()

    @property
    def channel(self) -> Channel:
        """The channel that the team was trained with."""
        return self._layout.alphabets.channel

    def reset(self) -> None:
        """Forget the last game. Call this before each one."""
        self._memory = self.start(0)[np.zeros(self.num_agents, np.int64)]

    def act(
        self,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any] | None = None,
        agents: Iterable[Any] | None = None,
    ) -> dict[Any, Any]:
        """An action for each agent in `observations`, as `ParallelEnv.step` takes them.

        Pass `infos` too if the env keeps its `action_mask` there. Where agents leave early, pass
        `env.agents` as `agents`: the step in which one leaves still gives it an observation.
        """
        if not isinstance(observations, Mapping):
            raise TypeError(
                f"act takes a dict of each agent's observation, got {type(observations).__name__}"
            )
        if agents is not None:
            playing = set(agents)
            observations = {agent: seen for agent, seen in observations.items() if agent in playing}
        if not observations.keys() <= self._numbers.keys():
            known_keys("agent", observations, self.agents)
        layout, masks = self._layout, None
        numbers = sorted(self._numbers[agent] for agent in observations)
        rows = np.zeros((len(numbers), layout.observation_size), np.float32)
        for row, number in enumerate(numbers):
            agent, spaces = self.agents[number], layout.spaces[number]
            try:
                rows[row, : spaces.input_size] = spaces.encode_one(observations[agent])
                mask = spaces.mask(observations[agent], infos and infos.get(agent))
            except (TypeError, ValueError) as error:
                raise ValueError(f"the observation of {agent} does not fit: {error}") from None
            if mask is not None and mask.any():  # one who has just left may have none
                most = max(each.joint_size for each in layout.spaces)
                masks = np.ones((len(numbers), most), np.bool_) if masks is None else masks
                masks[row, : spaces.joint_size] = spaces.joint_mask(mask)
        if not np.isfinite(rows).all():
            agent = self.agents[numbers[np.isfinite(rows).all(1).argmin()]]
            raise ValueError(
                f"the observation of {agent} must be finite, got {observations[agent]}"
            )
        if masks is None and infos is None and layout.masked:
            raise ValueError(
                "this team was trained with an action_mask; call act(observations, infos)"
            )
        seats = np.array(numbers, np.int64)
        actions = self._step(self._memory, seats, seats, rows, masks).tolist()
        self._memory = self.wait(self._memory)
        return {
            self.agents[number]: _member(layout.spaces[number], action)
            for number, action in zip(numbers, actions, strict=True)
        }

    def start(self, agent: int) -> Memory:
        """The memory before the first step, as `metarl_envs.exact.Strategy` asks."""
        if not 0 <= agent < self.num_agents:
            raise ValueError(f"this team has {self.num_agents} agents, so no number {agent}")
        config = self._layout.config
        hidden = np.zeros((1, config.depth * config.width), np.float32)
        return Memory(0, hidden, np.full((1, 2), NOTHING_YET, np.int64))

    def respond(
        self, agent: int, memory: Memory, observations: Floats, masks: Mask | None = None
    ) -> tuple[Indices, Memory]:
        """One agent's numbered actions (rows,) after each of many histories, and its new memory."""
        size, count = self._layout.observation_size, len(observations)
        if observations.shape[1] not in (size, own := self._layout.spaces[agent].input_size):
            raise ValueError(
                f"this team was trained on observations of size {own}, got "
                f"{observations.shape[1]}; use the env and arguments that it was trained with"
            )
        rows = np.zeros((count, size), np.float32)
        rows[:, : observations.shape[1]] = observations
        memory = Memory(memory.step, memory.hidden.copy(), memory.previous.copy())
        actions = self._step(memory, np.arange(count), np.full(count, agent, np.int64), rows, masks)
        return actions, self.wait(memory)

    def wait(self, memory: Memory) -> Memory:
        """The memory after a step in which its owner took no part."""
        return Memory(memory.step + 1, memory.hidden, memory.previous)

    def _step(
        self, memory: Memory, places: Indices, agents: Indices, seen: Floats, masks: Mask | None
    ) -> Indices:
        """Each row's action. The rows of `memory` at `places` are moved on."""
        layout, actions = self._layout, idle(masks, agents.shape)
        skip = layout.config.outside == "skip"
        stepping = layout.in_turn(seen).nonzero()[0] if skip else np.arange(len(agents))
        for first in range(0, len(stepping), _ROWS_AT_ONCE):
            rows = stepping[first : first + _ROWS_AT_ONCE]
            at, legal = places[rows], None if masks is None else masks[rows]
            given = (
                agents[rows] * self._distinct,
                seen[rows],
                memory.previous[at],
                memory.hidden[at],
            )
            if given[1].size + given[3].size > _LARGEST_KEPT:
                answer = self._answer(memory.step, *given, legal)
            else:
                key = memory.step, *(x.tobytes() for x in (*given, legal) if x is not None)
                if len(self._answers) == _MOST_KEPT:
                    self._answers.clear()
                answer = self._answers.get(key) or self._answer(memory.step, *given, legal)
                self._answers[key] = answer
            actions[rows], memory.hidden[at], memory.previous[at] = answer
        return actions

    @torch.inference_mode()
    def _answer(
        self,
        step: int,
        agents: Indices,
        seen: Floats,
        previous: Indices,
        hidden: Floats,
        masks: Any,
    ) -> Answer:
        layout = self._layout
        seats = layout.seats(step, agents, agents, seen, previous, masks)
        inputs = map(torch.from_numpy, (seen, layout.context(seats), hidden))
        outputs, after = self._network(agents, *inputs)
        chosen, _ = Greedy(self._network).choose(seats, outputs)
        actions = layout.env_actions(seats, chosen)
        return np.where(seats.choosing, actions, idle(masks, agents.shape)), after.numpy(), chosen


def _member(spaces: Any, number: int) -> Any:
    """A plain `int` where the action space takes one."""
    if spaces.discrete and spaces.actions.dtype == np.int64:
        return number + int(spaces.actions.start)
    return spaces.decode_joint(number)
