"""A `Policy` at play: in a batch of games, and as a trained team."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices, Mask, Turn
from metarl_agents.comm.team import Memory, Team
from metarl_agents.rl.game_lanes import GameStep
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act
from metarl_agents.teams.policy import Choices, Policy, Send


class Memories:
    """What all agents of `count` games remember. At each step: `turn`, `advance`, `env_actions`."""

    def __init__(self, policy: Policy, count: int) -> None:
        shape = count, len(policy.layout.agents)
        self._policy, self._time = policy, 0
        self._agents = np.tile(np.arange(shape[1], dtype=np.int64), (count, 1))
        self._gates = np.full((*shape, 1), NOTHING_YET, np.int64)
        self._memory = policy.scales.new_zeros(*shape, policy.hidden_size)

    def turn(self, step: GameStep) -> Turn:
        """Its `previous` holds each agent's last gate."""
        self._gates = np.where(step.new[..., None], NOTHING_YET, self._gates)
        given = step.observations, self._gates, step.playing, step.masks
        return self._policy.layout.turn(self._time, self._agents, *given)

    def advance(
        self, turn: Turn, new: Mask, seen: Tensor | None = None, send: Send | None = None
    ) -> Tensor:
        """The states (games, agents, width). Agents who are `new` remember nothing."""
        if new.any():
            self._memory = self._memory * self._policy.tensor(~new)[..., None]
        states, self._memory = self._policy(turn, self._memory, seen, send)
        return states  # type: ignore[no-any-return]

    def env_actions(self, turn: Turn, choices: Choices) -> Any:
        self._time += 1
        self._gates = np.where(turn.acting[..., None], choices.gates[..., None], self._gates)
        return self._policy.env_actions(turn, choices)


class PolicyTeam(Team):
    """Agents who take their likeliest actions, and send whole symbols."""

    scale_actions = True
    _network: Any

    def begin(self, games: Games, count: int, send: Send | None = None) -> Act:
        for number, spaces in enumerate(games.spaces):
            self._check(number, spaces.input_size)
        policy, memories = self._network, Memories(self._network, count)

        @torch.inference_mode()
        def act(step: GameStep) -> Any:
            turn = memories.turn(step)
            states = memories.advance(turn, step.new, send=send)
            return memories.env_actions(
                turn, policy.choose(turn, policy.step_outputs(turn, states))
            )

        return act

    def _step(
        self,
        memory: Memory,
        places: Indices,
        agents: Indices,
        seen: Floats,
        playing: Mask,
        masks: Mask | None,
    ) -> Any:
        """Each row is a game of its own, with that one agent in it."""
        rows = (None if x is None else x[:, None] for x in (places, agents, seen, playing, masks))
        return self._play(memory, *rows)[:, 0]

    @torch.inference_mode()
    def _play(
        self, memory: Memory, places: Any, agents: Any, seen: Any, playing: Any, masks: Any
    ) -> Any:
        policy, gates = self._network, memory.previous[places]
        turn = policy.layout.turn(memory.step, agents, seen, gates, playing, masks)
        states, after = policy(turn, torch.from_numpy(memory.hidden[places]))
        choices = policy.choose(turn, policy.step_outputs(turn, states))
        memory.hidden[places] = after.numpy()
        memory.previous[places, 0] = np.where(turn.acting, choices.gates, gates[..., 0])
        return policy.env_actions(turn, choices)


class LinkedTeam(PolicyTeam):
    """Agents who also pass vectors to each other, so that none can answer alone."""

    sends_vectors = True

    @property
    def respond(self) -> Any:
        raise AttributeError("agents who pass vectors act together, by `act` or `begin`")

    def _step(self, memory: Memory, places: Indices, agents: Indices, *rows: Any) -> Any:
        """The rows are agents of one game. The link gets the others too, as absent."""

        def seated(given: Any, absent: bool) -> Any:
            everyone = np.full((1, self.num_agents, *given.shape[1:]), absent, given.dtype)
            everyone[0, agents] = given
            return everyone

        (seen, playing, masks), numbers = rows, np.arange(self.num_agents, dtype=np.int64)[None]
        masks = None if masks is None else seated(masks, True)
        given = seated(seen, False), seated(playing, False), masks
        return self._play(memory, numbers, numbers, *given)[0, agents]
