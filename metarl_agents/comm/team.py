"""A trained team, playing through the PettingZoo API or answering the riddle's exact evaluator."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices
from metarl_agents.comm.network import Network
from metarl_envs.checks import known_keys

_ROWS_AT_ONCE = 512  # what stays in a core's cache


@dataclass(frozen=True)
class Memory:
    """One agent's memory after each of several histories of the same length."""

    day: int
    hidden: Tensor
    """(rows, layers, width)"""
    previous: Indices
    """(rows, 2): its last action and message."""

    def __getitem__(self, rows: Indices) -> "Memory":
        hidden = self.hidden.index_select(0, torch.tensor(rows, dtype=torch.int64))
        return Memory(self.day, hidden, self.previous[rows])


class Team:
    """Greedy agents that each act on their own history alone; DIAL's send whole bits.

    A team holds a copy of the weights on the CPU, so further training leaves it as it is.
    """

    def __init__(self, network: Network) -> None:
        self._layout = layout = network.layout
        self.agents = list(layout.agents)
        self.num_agents = len(self.agents)
        self._numbers = {agent: number for number, agent in enumerate(self.agents)}
        self._networks = [Network(layout, count=1) for _ in range(network.count)]
        for number, own in enumerate(self._networks):
            own.copy_from(network, slice(number, number + 1))
        self.reset()

    def reset(self) -> None:
        """Forget the last game. Call this before each one."""
        self._day = 0
        self._memories = [self.start(number) for number in range(self.num_agents)]

    def act(self, observations: Mapping[Any, Any]) -> dict[Any, int]:
        """An action for each agent in `observations`, as `ParallelEnv.step` takes them."""
        if not isinstance(observations, Mapping):
            raise TypeError(
                f"act takes a dict of each agent's observation, got {type(observations).__name__}"
            )
        if not observations.keys() <= self._numbers.keys():
            known_keys("agent", observations, self.agents)
        rows = {a: self._layout.flatten(self._numbers[a], seen) for a, seen in observations.items()}
        for agent, row in rows.items():
            if not np.isfinite(row).all():
                raise ValueError(f"the observation of {agent} must be finite, got {row}")
        actions = {}
        for agent, row in rows.items():
            number = self._numbers[agent]
            memory = self._memories[number]
            memory = Memory(self._day, memory.hidden, memory.previous)  # it may have been away
            answer, self._memories[number] = self.respond(number, memory, row[None])
            actions[agent] = answer.item()
        self._day += 1
        return actions

    def start(self, prisoner: int) -> Memory:
        """The memory before the first day, as `metarl_envs.exact.Strategy` asks."""
        if not 0 <= prisoner < self.num_agents:
            raise ValueError(f"this team has {self.num_agents} agents, so no number {prisoner}")
        config = self._layout.config
        hidden = torch.zeros(1, config.depth, config.width, dtype=torch.float32)
        return Memory(0, hidden, np.full((1, 2), NOTHING_YET))

    def respond(
        self, prisoner: int, memory: Memory, observations: Floats
    ) -> tuple[Indices, Memory]:
        """One agent's actions (rows,) after each of many histories, and its new memory."""
        layout = self._layout
        if observations.shape[1] != layout.observation_size:
            raise ValueError(
                f"this team was trained on observations of size {layout.observation_size}, got "
                f"{observations.shape[1]}; use the env and arguments that it was trained with"
            )
        choosing, agents = layout.choosing(observations), np.full(len(observations), prisoner)
        skip = layout.config.outside == "skip"
        stepping = np.flatnonzero(choosing) if skip else np.arange(len(observations))
        actions = layout.idle_actions[agents]
        if not len(stepping):
            return actions, Memory(memory.day + 1, memory.hidden, memory.previous)
        network = self._networks[prisoner % len(self._networks)]
        hidden, previous = memory.hidden.clone(), memory.previous.copy()
        for first in range(0, len(stepping), _ROWS_AT_ONCE):
            rows = stepping[first : first + _ROWS_AT_ONCE]
            inputs = layout.inputs(observations[rows], agents[rows], memory.day, previous[rows])
            index = torch.from_numpy(rows)
            before = hidden.index_select(0, index)[None].unbind(2)
            forward = network.step(torch.from_numpy(inputs)[None], before)
            hidden.index_copy_(0, index, torch.stack(forward.memory, 2)[0])
            previous[rows] = layout.best(forward.outputs[0].numpy(), agents[rows], choosing[rows])
        actions[stepping] = layout.env_actions(
            previous[stepping], agents[stepping], observations[stepping]
        )
        return actions, Memory(memory.day + 1, hidden, previous)
