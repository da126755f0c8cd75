"""An epoch's games as tensors of (steps, games, agents, ...), and choices from Q-values."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.histories import Histories
from metarl_agents.comm.layout import Indices, Mask, Turn, best
from metarl_agents.comm.network import Outputs
from metarl_agents.rl.extras import Steps
from metarl_agents.rl.game_lanes import GameStep
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act

if TYPE_CHECKING:
    from metarl_agents.comm.q_learning import QLearner


class Move(NamedTuple):
    """What a team did in one turn."""

    turn: Turn
    outputs: Outputs
    actions: Indices
    messages: Indices
    sent: Tensor | None = None
    """(games, agents, messages): what DIAL's message unit put out."""


class Batch:
    """An epoch's games as tensors of (steps, games, agents, ...), gathered as they are played.

    Attributes:
        outputs, target_outputs: The network's, with their gradients, and the target network's.
        actions, messages: What was chosen, among the `legal_actions` and `legal_messages`.
        acting, speaking: Whose network ran, and who could choose a message. False in the padding.
        played: The games' rewards and returns, as NumPy arrays of (games, ...).
    """

    def __init__(self, learner: "QLearner", rng: np.random.Generator) -> None:
        self._learner, self._rng = learner, rng
        self._groups: list[list[dict[str, Any]]] = []
        self.played = learner.play(self, rng, record=learner.has_extra_loss)
        self.outputs = Outputs(self.joined("q"), self.joined("message_outputs"))
        parts = self.joined("target").tensor_split([learner.layout.num_actions], -1)
        self.target_outputs = Outputs(*parts)
        self.actions, self.messages = self.joined("actions"), self.joined("messages")
        self.acting, self.speaking = self.joined("acting"), self.joined("speaking")
        self.legal_actions = self.joined("legal_actions", True)
        self.legal_messages = self.joined("legal_messages", True)

    def begin(self, games: Games, count: int) -> Act:
        """Start a group of games that are played at once, as `play_games` asks."""
        learner, last = self._learner, None
        histories = Histories(learner.network, count, learner.target)
        self._groups.append(steps := [])

        def act(step: GameStep) -> Indices:
            nonlocal last
            turn = histories.turn(step)
            last = move = learner.act(turn, histories, last, self._rng)
            learner.layout.masked |= turn.masks is not None
            steps.append(turn._asdict() | move._asdict())
            steps[-1]["q"], steps[-1]["message_outputs"] = move.outputs
            steps[-1]["legal_messages"] = turn.legal_messages(move.actions)
            steps[-1]["target"] = histories.target_outputs
            steps[-1]["states"] = histories.states() if learner.has_extra_loss else None
            return histories.env_actions(turn, move.actions, move.messages)

        return act

    def joined(self, name: str, padding: float = 0) -> Tensor:
        groups = [[step[name] for step in steps] for steps in self._groups]
        parts = [
            torch.stack(g) if torch.is_tensor(g[0]) else torch.from_numpy(np.array(g))
            for g in groups
        ]
        if len(parts) > 1:
            games = [game for part in parts for game in part.unbind(1)]
            parts = [nn.utils.rnn.pad_sequence(games, padding_value=padding)]
        return parts[0].to(self._learner.config.device)

    def steps(self) -> Steps:
        """What `extra_loss` gets."""
        arrays = self.played.observations, self.played.actions, self.played.own_rewards
        seen, actions, rewards = (
            torch.from_numpy(a).to(self.acting.device).swapaxes(0, 1) for a in arrays
        )
        return Steps(self.joined("states"), seen, actions, rewards.float(), self.acting)


def epsilon_greedy(
    values: Tensor, legal: Mask, epsilon: float, rng: np.random.Generator
) -> Indices:
    """The legal choice of the highest value or, with chance `epsilon`, any legal one."""
    explores = rng.random((*legal.shape[:-1], 1), np.float32) < epsilon
    return best(
        np.where(explores, rng.random(legal.shape, np.float32), values.numpy(force=True)), legal
    )


def chosen(values: Tensor, choices: Tensor) -> Tensor:
    """Q(choice), from values (..., choices)."""
    return values.gather(-1, choices[..., None]).squeeze(-1)


def highest(values: Tensor, legal: Tensor) -> Tensor:
    """max Q over the legal choices, without a gradient."""
    return values.detach().where(legal, -torch.inf).amax(-1)
