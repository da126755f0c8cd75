"""An iteration's games, played by sampling, and played again with gradients."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.layout import Floats, Indices, Turn
from metarl_agents.rl.distributions import NEVER
from metarl_agents.rl.extras import Steps
from metarl_agents.rl.game_lanes import GameStep
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import Act
from metarl_agents.teams.credit import sequence_information
from metarl_agents.teams.team import Memories
from metarl_envs.checks import fits

if TYPE_CHECKING:
    from metarl_agents.teams.trainer import TeamPPO

_OF_TURN = [name for name in Turn._fields if name not in ("time", "masks")]
_KEPT_PER_UNIT = 16
"""About how many numbers autograd keeps for each unit of the GRU, in each row."""


class Move(NamedTuple):
    """What a team did in one step. Arrays are (games, agents, ...)."""

    turn: Turn
    states: Tensor
    noise: Floats
    """What was added to the network's outputs to draw the choices."""
    messages: Indices


class Batch:
    """An iteration's games, as `arrays` of (steps, games, agents, ...), zero past a game's end.

    Attributes:
        arrays: The fields of `Turn` and of `Choices`, with `new` and `noise`; the trainer adds its
            own. `alphabet` has the messages that could go with the chosen action.
        states: (steps, games, agents, width), with gradients.
        played: The games' rewards and returns, as NumPy arrays of (games, ...).
    """

    def __init__(self, trainer: "TeamPPO", rng: np.random.Generator) -> None:
        self._trainer, self._policy, self._rng = trainer, trainer.network, rng
        self._groups: list[list[dict[str, Any]]] = []
        self.played = trainer.play(self, rng, record=True)
        joined = {name: self._joined(name) for name in self._groups[0][0]}
        self.states = joined.pop("states")
        self.arrays: dict[str, Any] = {name: part.numpy() for name, part in joined.items()}
        self._at = self._policy.tensor(np.flatnonzero(self.arrays["acting"]))
        self._groups.clear()

    def begin(self, games: Games, count: int) -> Act:
        """Start a group of games that are played at once, as `play_games` asks."""
        policy, memories, last = self._policy, Memories(self._policy, count), None
        kept = games.count * len(games.agents) * _KEPT_PER_UNIT * policy.config.width
        steps: list[dict[str, Any]] = []
        self._groups.append(steps)

        def act(step: GameStep) -> Any:
            nonlocal last
            fits("the steps of one batch of games (lower batch_size)", kept * (len(steps) + 1))
            turn = memories.turn(step)
            policy.layout.masked |= turn.masks is not None
            states = memories.advance(turn, step.new, self._trainer.observe(turn, last))
            noise = self._noise(turn)
            with torch.no_grad():
                outputs = policy.step_outputs(turn, states, self._trainer.sureness)
                choices = policy.choose(turn, outputs + policy.tensor(noise))
            drawn = turn._replace(alphabet=turn.legal_messages(choices.actions), masks=None)
            last = Move(drawn, states, noise, choices.messages)
            steps.append({name: getattr(drawn, name) for name in _OF_TURN} | choices._asdict())
            steps[-1] |= {"new": step.new, "noise": noise, "states": states}
            return memories.env_actions(turn, choices)

        return act

    def passes(self, count: int) -> Iterator["Batch"]:
        """Itself, `count` times. After the first, `states` are those of the latest weights."""
        yield self
        for _ in range(count - 1):
            memories, last, states = Memories(self._policy, len(self.played.returns)), None, []
            arrays = (self.arrays[name] for name in (*_OF_TURN, "new", "noise", "messages"))
            for time, (*fields, new, noise, messages) in enumerate(zip(*arrays, strict=True)):
                turn = Turn._make((time, *fields, None))
                states.append(memories.advance(turn, new, self._trainer.observe(turn, last)))
                last = Move(turn, states[-1], noise, messages)
            self.states = torch.stack(states)
            yield self

    def rows(self, values: str | Tensor) -> Tensor:
        """(rows, ...): one of the arrays, or a tensor like them, wherever an agent acted."""
        if isinstance(values, str):
            return self._policy.tensor(self.arrays[values][self.arrays["acting"]])
        return values.flatten(0, 2).index_select(0, self._at)

    def spread(self, rows: Tensor) -> Tensor:
        """The inverse of `rows`, with zeros where nobody acted."""
        empty = rows.new_zeros(*self.states.shape[:3], *rows.shape[1:])
        return empty.flatten(0, 2).index_copy(0, self._at, rows).view_as(empty)

    def information(self, logits: Tensor) -> Tensor:
        """The `sequence_information` of message logits (steps, games, agents, messages)."""
        shares = logits.where(self._policy.tensor(self.arrays["alphabet"]), NEVER).softmax(-1)
        return sequence_information(shares, self.arrays["speaking"])

    def steps(self) -> Steps:
        """What `extra_loss` gets."""
        arrays = self.played.observations, self.played.actions, self.played.own_rewards
        seen, actions, rewards = (self._policy.tensor(array).swapaxes(0, 1) for array in arrays)
        alive = self._policy.tensor(self.arrays["acting"])
        return Steps(self.states, seen, actions, rewards.float(), alive)

    def _noise(self, turn: Turn) -> Floats:
        """Gumbel noise for the logits, normal noise for `Box` actions, and none for the value."""
        (*logits, controls, _), shape = self._policy.sizes, turn.acting.shape
        uniform = self._rng.random((*shape, sum(logits)), np.float32).clip(1e-20)
        normal = self._trainer.control_noise * self._rng.standard_normal((*shape, controls))
        parts = -np.log(-np.log(uniform)), normal, np.zeros((*shape, 1))
        return np.concatenate(parts, -1, dtype=np.float32)

    def _joined(self, name: str) -> Tensor:
        groups = [[step[name] for step in steps] for steps in self._groups]
        parts = [
            torch.stack(group) if name == "states" else torch.from_numpy(np.array(group))
            for group in groups
        ]
        if len(parts) == 1:
            return parts[0]
        return nn.utils.rnn.pad_sequence([game for part in parts for game in part.unbind(1)])
