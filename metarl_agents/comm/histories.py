"""Run the network once for each distinct history, however many agents and games share it.

Equal histories give equal outputs, and autograd sums the gradients of a row that is used several
times, so this changes no result. In a small game it makes a large batch nearly free.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.layout import Floats, Indices, Mask, Seats
from metarl_agents.comm.network import Network
from metarl_envs.checks import fits

_KEPT_PER_UNIT = 16
"""About how many numbers autograd keeps for each GRU unit in each row."""


class Call(NamedTuple):
    """One call of the network, with a row for each distinct history."""

    agents: Indices
    observations: Tensor
    context: Tensor
    parents: Tensor
    """The hidden states that the rows continue."""
    waiting: Tensor
    """The hidden states that agents who take no step still need."""
    rows: Tensor
    """Each seat's row."""


class Histories:
    """What each agent in each of `count` games remembers."""

    def __init__(self, network: Network, count: int, rng: np.random.Generator | None) -> None:
        config, seats = network.layout.config, count * len(network.layout.agents)
        fits(f"one step of the network for {count:,} games", seats * config.depth * config.width)
        self._network, self._rng, self._hidden = network, rng, _empty(network)
        self._states = np.zeros((count, len(network.layout.agents)), np.int64)
        self._kept = 0

    def advance(
        self, seats: Seats, observations: Tensor, apart: Mask | None, running: Mask
    ) -> tuple[Tensor, Call]:
        """The seats' outputs. Those `apart` have observations that carry gradients of their own."""
        layout, config, at = self._network.layout, self._network.layout.config, seats[1:3]
        parents, previous = self._states[at], seats.previous
        if np.bincount(parents).max() == 1 and config.share_parameters:
            examples = rows = np.arange(len(parents), dtype=np.int64)
        else:
            known = config.agent_number or not config.share_parameters
            own = np.arange(1, len(parents) + 1) * (False if apart is None else apart)
            # Big-endian, so that the rows come out sorted by agent.
            keys = np.column_stack([seats.agents * known, parents, previous, own]).astype(">i4")
            both = np.hstack([keys.view(np.uint8), seats.observations.view(np.uint8)])
            _, examples, rows = np.unique(both.view(f"V{both.shape[1]}")[:, 0], True, True)

        waits = np.repeat(running[:, None], len(layout.agents), 1)
        waits[at] = False
        waiting, places = np.unique(self._states[waits], return_inverse=True)
        self._states[waits], self._states[at] = len(examples) + places, rows

        def tensor(array: Indices | Floats) -> Tensor:
            return torch.from_numpy(array).to(observations.device)

        call = Call(
            seats.agents[examples],
            observations.index_select(0, tensor(examples)),
            tensor(layout.context(seats, examples)),
            *map(tensor, (parents[examples], waiting, rows)),
        )
        if torch.is_grad_enabled():
            row = layout.observation_size + _KEPT_PER_UNIT * config.depth * config.width
            self._kept += len(examples) * row
            fits("the steps of one batch of games (lower batch_size)", self._kept)
        outputs, self._hidden = _run(self._network, call, self._hidden, self._rng)
        return outputs, call


def replay(network: Network, calls: Sequence[Call]) -> Iterator[Tensor]:
    """Another network's outputs for each seat, on the very inputs that the agents had."""
    hidden = _empty(network)
    for call in calls:
        outputs, hidden = _run(network, call, hidden, None)
        yield outputs


def _empty(network: Network) -> Tensor:
    config = network.layout.config
    return next(network.parameters()).new_zeros(1, config.depth * config.width, dtype=torch.float32)


def _run(
    network: Network, call: Call, hidden: Tensor, rng: np.random.Generator | None
) -> tuple[Tensor, Tensor]:
    before = hidden.index_select(0, call.parents)
    outputs, after = network(call.agents, call.observations, call.context, before, rng)
    if len(call.waiting):
        after = torch.cat([after, hidden.index_select(0, call.waiting)])
    return outputs.index_select(0, call.rows), after
