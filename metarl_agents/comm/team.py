"""A trained team, playing through the PettingZoo API, in batches, or for an exact evaluator."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from metarl_agents.comm.histories import Histories
from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices, Mask
from metarl_agents.comm.network import Network
from metarl_agents.rl.game_lanes import NEW_AGENT, PRESENT, GameStep
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act
from metarl_envs.checks import known_keys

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
        shared = {id(layout): layout, id(network.extras): None}
        self._network = copy.deepcopy(network, shared).cpu().eval()
        self.agents, self.num_agents = list(layout.agents), len(layout.agents)
        self.channel = layout.channel
        """The channel that the team was trained with."""
        self._numbers = {agent: number for number, agent in enumerate(self.agents)}
        self._kinds, self._answers = network.kinds(), dict[Any, Answer]()
        self.reset()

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
            listed = set(agents)
            observations = {agent: seen for agent, seen in observations.items() if agent in listed}
        if not observations.keys() <= self._numbers.keys():
            known_keys("agent", observations, self.agents)
        layout, masks, memory = self._layout, None, self._memory
        numbers = sorted(self._numbers[agent] for agent in observations)
        rows = np.zeros((len(numbers), layout.observation_size), np.float32)
        playing, new = np.ones(len(numbers), np.bool_), []
        for row, number in enumerate(numbers):
            agent, spaces = self.agents[number], layout.spaces[number]
            if info := infos and infos.get(agent):
                playing[row] = info.get(PRESENT, True)
                new += [number] if info.get(NEW_AGENT) else []
            try:
                rows[row, : spaces.input_size] = spaces.encode_one(observations[agent])
                mask = spaces.mask(observations[agent], info)
            except (TypeError, ValueError) as error:
                raise ValueError(f"the observation of {agent} does not fit: {error}") from None
            if mask is not None:
                most = max(other.joint_size for other in layout.spaces)
                masks = np.ones((len(numbers), most), np.bool_) if masks is None else masks
                masks[row, : spaces.joint_size] = spaces.joint_mask(mask)
                masks[row, 0] |= not mask.any()  # one who has to wait is sent action 0
        if not np.isfinite(rows).all():
            agent = self.agents[numbers[np.isfinite(rows).all(1).argmin()]]
            raise ValueError(
                f"the observation of {agent} must be finite, got {observations[agent]}"
            )
        if masks is None and infos is None and layout.masked:
            raise ValueError(
                "this team was trained with an action_mask; call act(observations, infos)"
            )
        if new:
            memory.hidden[new], memory.previous[new] = 0, NOTHING_YET
        places = np.array(numbers, np.int64)
        actions = self._step(memory, places, places, rows, playing, masks).tolist()
        self._memory = self.wait(memory)
        return {
            self.agents[number]: _member(layout.spaces[number], action)
            for number, action in zip(numbers, actions, strict=True)
        }

    def begin(self, games: Games, count: int) -> Act:
        """Start a batch of games, as `play_games` asks."""
        for number, spaces in enumerate(games.spaces):
            self._check(number, spaces.input_size)
        histories = Histories(self._network, count)

        @torch.inference_mode()
        def act(step: GameStep) -> Indices:
            turn = histories.turn(step)
            return histories.env_actions(turn, *self._network.greedy(histories.advance(turn), turn))

        return act

    def start(self, agent: int) -> Memory:
        """The memory before the first step, as `metarl_envs.exact.Strategy` asks."""
        self._check(agent)
        hidden = np.zeros((1, self._network.hidden_size), np.float32)
        return Memory(0, hidden, np.full((1, 2), NOTHING_YET, np.int64))

    def respond(
        self, agent: int, memory: Memory, observations: Floats, masks: Mask | None = None
    ) -> tuple[Indices, Memory]:
        """One agent's numbered actions (rows,) after each of many histories, and its new memory."""
        self._check(agent, observations.shape[1])
        count = len(observations)
        rows = np.zeros((count, self._layout.observation_size), np.float32)
        rows[:, : observations.shape[1]] = observations
        memory = Memory(memory.step, memory.hidden.copy(), memory.previous.copy())
        agents, playing = np.full(count, agent, np.int64), np.ones(count, np.bool_)
        return self._step(memory, np.arange(count), agents, rows, playing, masks), self.wait(memory)

    def wait(self, memory: Memory) -> Memory:
        """The memory after a step in which its owner took no part."""
        return Memory(memory.step + 1, memory.hidden, memory.previous)

    def _check(self, agent: int, size: int | None = None) -> None:
        if not 0 <= agent < self.num_agents:
            raise ValueError(f"this team has {self.num_agents} agents, so no number {agent}")
        own = self._layout.spaces[agent].input_size
        if size not in (None, own, self._layout.observation_size):
            raise ValueError(
                f"this team was trained on observations of size {own}, got {size}; use the env and "
                "arguments that it was trained with"
            )

    def _step(
        self,
        memory: Memory,
        places: Indices,
        agents: Indices,
        seen: Floats,
        playing: Mask,
        masks: Mask | None,
    ) -> Indices:
        """Each row's action. The rows of `memory` at `places` are moved on."""
        layout = self._layout
        actions = np.zeros(len(agents), np.int64) if masks is None else masks.argmax(1)
        stepping = (playing & layout.channel.on_turn(seen) if layout.skips else playing).nonzero()[
            0
        ]
        for first in range(0, len(stepping), _ROWS_AT_ONCE):
            rows = stepping[first : first + _ROWS_AT_ONCE]
            at, legal = places[rows], None if masks is None else masks[rows]
            given = self._kinds[agents[rows]], seen[rows], memory.previous[at], memory.hidden[at]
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
        time: int,
        agents: Indices,
        seen: Floats,
        previous: Indices,
        hidden: Floats,
        masks: Any,
    ) -> Answer:
        network, layout = self._network, self._layout
        turn = layout.turn(time, agents, seen, previous, np.ones(len(agents), np.bool_), masks)
        inputs = map(torch.from_numpy, (seen, network.context(time, agents, previous), hidden))
        outputs, after = network(agents, *inputs)
        choices = network.greedy(outputs, turn)
        remembered = np.array(choices).T * turn.choosing[:, None]
        return layout.env_actions(turn, *choices), after.numpy(), remembered


def _member(spaces: Any, action: Any) -> Any:
    """From a number, or a row as in `no_actions`. A plain `int` where the space takes one."""
    if not spaces.choices:
        return spaces.decode_one(action[: spaces.output_size])
    number = action if isinstance(action, int) else int(action[0])
    if spaces.discrete and spaces.actions.dtype == np.int64:
        return number + int(spaces.actions.start)
    return spaces.decode_joint(number)
