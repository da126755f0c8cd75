"""What each agent of each game remembers. The network runs once for each distinct history.

Equal histories give equal outputs, and autograd sums the gradients of a row that is used several
times, so this changes no result. In a small game it makes a large batch nearly free.
"""

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.layout import NOTHING_YET, Indices, Turn
from metarl_agents.comm.network import Network
from metarl_agents.rl.game_lanes import GameStep
from metarl_envs.checks import fits

_KEPT_PER_UNIT = 16
"""About how many numbers autograd keeps for each GRU unit in each row."""


class Histories:
    """At each step of `count` games, call `turn`, `advance` and `env_actions`.

    A `target` network follows along on the same inputs, without gradients.
    """

    def __init__(self, network: Network, count: int, target: Network | None = None) -> None:
        shape = count, len(network.layout.agents)
        fits(f"one step of the network for {count:,} games", count * shape[1] * network.hidden_size)
        self._network, self._target, self._kinds = network, target, network.kinds()
        self._agents = np.tile(np.arange(shape[1], dtype=np.int64), (count, 1))
        self._previous = np.full((*shape, 2), NOTHING_YET, np.int64)
        self._hidden = self._target_hidden = network.scales.new_zeros(1, network.hidden_size)
        self._rows = np.zeros(shape, np.int64)
        """Each agent's row of the hidden states."""
        self._time = self._kept = 0

    def turn(self, step: GameStep) -> Turn:
        if step.new.any():  # newcomers get a row of zeros
            self._rows[step.new], tables = len(self._hidden), (self._hidden, self._target_hidden)
            self._hidden, self._target_hidden = (nn.functional.pad(t, (0, 0, 0, 1)) for t in tables)
            self._previous = np.where(step.new[..., None], NOTHING_YET, self._previous)
        self._running, given = step.running, (step.observations, self._previous, step.playing)
        return self._network.layout.turn(self._time, self._agents, *given, step.masks)

    def advance(self, turn: Turn, heard: Tensor | None = None) -> Tensor:
        """The outputs (games, agents, size). Those of an agent who is not acting mean nothing.

        `heard` takes the place of the turn's observations. It carries each listener's own gradient.
        """
        network, size = self._network, turn.observations.shape[-1]
        at = np.flatnonzero(turn.acting) if turn.acting.any() else np.zeros(1, np.int64)
        parents, seen = self._rows.take(at), turn.observations.reshape(-1, size)[at]
        agents, previous = self._kinds[turn.agents.take(at)], turn.previous.reshape(-1, 2)[at]
        distinct = rows = np.arange(len(at))
        apart = (at + 1) * (heard is not None and turn.choosing.take(at))
        if np.bincount(parents).max() > 1 and not apart.all():
            keys = np.column_stack([agents, parents, previous, apart, seen.view(np.int32)])
            keys = keys.astype(np.int32)
            _, distinct, rows = np.unique(keys.view(f"V{4 * keys.shape[1]}")[:, 0], True, True)

        # The new hidden states come first, and then those of the agents who wait.
        waits, new_rows = ~turn.acting & self._running[:, None], np.zeros_like(self._rows)
        waiting = np.bincount(self._rows[waits]).nonzero()[0]
        places = waiting.searchsorted(self._rows[waits])
        new_rows.put(at, rows)
        self._rows = new_rows.copy()
        self._rows[waits] = len(distinct) + places

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(self._hidden.device)

        def run(network: Network, hidden: Tensor) -> tuple[Tensor, Tensor]:
            before = hidden.index_select(0, tensor(parents[distinct]))
            outputs, after = network(agents[distinct], inputs, context, before)
            if len(waiting):
                after = torch.cat([after, hidden.index_select(0, tensor(waiting))])
            return outputs.index_select(0, tensor(new_rows.ravel())).view(*waits.shape, -1), after

        inputs = tensor(seen[distinct])
        if heard is not None:
            inputs = heard.view(-1, size).index_select(0, tensor(at[distinct]))
        context = tensor(network.context(turn.time, agents[distinct], previous[distinct]))
        if torch.is_grad_enabled():
            self._kept += len(distinct) * (size + _KEPT_PER_UNIT * network.hidden_size)
            fits("the steps of one batch of games (lower batch_size)", self._kept)
        outputs, self._hidden = run(network, self._hidden)
        self.target_outputs = outputs.detach()
        if self._target is not None:
            with torch.no_grad():
                self.target_outputs, self._target_hidden = run(self._target, self._target_hidden)
        return outputs

    def states(self) -> Tensor:
        """(games, agents, width): the last GRU layer's."""
        return self._hidden[torch.from_numpy(self._rows), -self._network.config.width :]

    def env_actions(self, turn: Turn, actions: Indices, messages: Indices) -> Indices:
        """What the env is given for these choices, which the agents remember."""
        self._time += 1
        if self._network.config.previous_action:
            chosen = np.stack([actions, messages], -1) * turn.choosing[..., None]
            self._previous = np.where(turn.acting[..., None], chosen, self._previous)
        return self._network.layout.env_actions(turn, actions, messages)
