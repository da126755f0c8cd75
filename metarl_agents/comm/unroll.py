"""Play a batch of games, keeping what is needed to learn from it.

A seat is one agent in one game, numbered `game * agents + agent`. Seats with the same history have
the same hidden state and Q-values, so the network runs once for each distinct history: a node.
Finished games cost nothing, and the pass that acts is the pass that is differentiated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.comm.games import Games
from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices, Layout, Mask
from metarl_agents.comm.network import KEPT_PER_UNIT, Network, Pass
from metarl_agents.comm.wire import Wire
from metarl_envs.checks import fits


@dataclass(frozen=True)
class Exploration:
    rng: np.random.Generator
    epsilon: float
    message_epsilon: float
    habit: Floats | None = None
    """(inputs, messages): if given, `inputs @ habit` ranks the messages, not their Q-values."""


@dataclass(frozen=True)
class Day:
    """One step of every game. The NumPy arrays have a row for each seat that took part."""

    seats: Indices
    agents: Indices
    rows: Indices
    """Each seat's node, counted from `first_node`."""
    choosing: Mask
    outputs: Floats
    best: Indices
    chosen: Indices
    """Like `best`, (seats, 2): the action and the message."""
    rewards: Floats
    """(games,)"""
    first_node: int
    parents: Tensor
    """The node that each of today's nodes continues."""
    inputs: Tensor
    forward: Pass

    @property
    def nodes(self) -> slice:
        return slice(self.first_node, self.first_node + self.parents.shape[0])


class NodeTable:
    """For each GRU layer, a row for each node. Node 0, all zeros, is the empty history."""

    def __init__(self, network: Network, size: int) -> None:
        self._network, config = network, network.config
        self.layers = [
            network.parameters.new_zeros(size, config.width) for _ in range(config.depth)
        ]

    def read(self, nodes: Tensor | slice) -> list[Tensor]:
        shape = self._network.count, -1, self._network.config.width
        if isinstance(nodes, slice):
            return [table[nodes].view(shape) for table in self.layers]
        return [table.index_select(0, nodes).view(shape) for table in self.layers]

    def write(self, first: int, memory: Sequence[Tensor]) -> None:
        for layer, (table, hidden) in enumerate(zip(self.layers, memory, strict=True)):
            rows = hidden.flatten(0, 1)
            end = first + rows.shape[0]
            if end > table.shape[0]:
                kept = KEPT_PER_UNIT * table.shape[1] * len(memory)
                fits("the steps of one batch of games (lower batch_size)", end * kept)
                table = self.layers[layer] = torch.cat([table, table.new_empty(end, rows.shape[1])])
            table[first:end] = rows


def to_numpy(values: Tensor) -> Floats:
    """(networks, rows, units) as (nodes, units)."""
    return values.flatten(0, 1).numpy(force=True)


def play(
    network: Network, games: Games, exploration: Exploration | None, wire: Wire | None = None
) -> list[Day]:
    """Play `games`, just reset, to their ends; greedily and in whole bits if given nothing else."""
    layout, config, device = network.layout, network.config, network.parameters.device
    team_size, rng = len(layout.agents), None if exploration is None else exploration.rng
    idle = np.tile(layout.idle_actions, games.count)
    nodes, previous = np.zeros_like(idle), np.full((len(idle), 2), NOTHING_YET)
    table, first_node = NodeTable(network, games.count + 1), 1
    days: list[Day] = []
    if not games.playing.any():
        raise ValueError("the env has no agents after reset, so there is no game to play")
    while len(days) < config.max_steps and games.playing.any():
        # Who takes a step, and what they see.
        stepping = games.playing
        if config.outside == "skip":
            stepping = stepping & layout.choosing(games.observations)
        seats = stepping.ravel().nonzero()[0]
        game = seats // team_size
        agents = seats - game * team_size
        shown = observations = games.observations.reshape(len(nodes), -1).take(seats, 0)
        sights = games.sights(observations, seats)
        if wire is not None:
            room = observations[:, 0].nonzero()[0]
            observations = shown.copy()
            observations[room, layout.switch] = wire.hear(game[room], shown.take(room, 0))
            if days:  # no two real-valued messages are alike
                sights = sights + (observations[:, 0] != 0) * (config.num_messages + 1) * game

        # The network, on the distinct histories.
        parents, before = nodes.take(seats), previous.take(seats, 0)
        rows, examples = _distinct(network, agents, parents, sights, before)
        features = layout.inputs(
            observations.take(examples, 0), agents[examples], len(days), before.take(examples, 0)
        )
        inputs = torch.from_numpy(features.reshape(network.count, -1, layout.input_size)).to(device)
        parent_nodes = torch.from_numpy(parents[examples]).to(device)
        forward = network.step(inputs, table.read(parent_nodes), rng)
        table.write(first_node, forward.memory)
        nodes[seats] = first_node + rows

        # Their choices, and the env's answer.
        outputs, choosing = to_numpy(forward.outputs).take(rows, 0), layout.choosing(observations)
        best = chosen = layout.best(outputs, agents, choosing)
        if exploration is not None:
            if exploration.habit is not None:
                best[:, 1] = (features @ exploration.habit).argmax(1).take(rows) * choosing
            chosen = _explore(best, agents, choosing, layout, exploration)
        if wire is not None:
            chosen[room, 1] = wire.send(game[room], outputs.take(room, 0)[:, layout.num_actions :])
        previous[seats, 0], previous[seats, 1] = chosen.T
        actions = idle.copy()
        actions[seats] = layout.env_actions(chosen, agents, shown)
        rewards = games.step(actions.reshape(games.count, team_size))
        choices = choosing, outputs, best, chosen
        days.append(
            Day(seats, agents, rows, *choices, rewards, first_node, parent_nodes, inputs, forward)
        )
        first_node += len(examples)
    return days


def returns(days: Sequence[Day]) -> NDArray[np.float64]:
    """Each game's undiscounted return."""
    totals: NDArray[np.float64] = np.sum([day.rewards for day in days], 0, np.float64)
    return totals


def _distinct(
    network: Network, agents: Indices, parents: Indices, sights: Indices, previous: Indices
) -> tuple[Indices, Indices]:
    """Each seat's row among today's distinct histories, and a seat for each row.

    With a network for each agent, each gets an equal block of rows. No seat uses the spare ones.
    """
    layout, networks = network.layout, network.count
    keys = parents * (sights.max(initial=0) + 1) + sights
    if layout.config.previous_action:
        keys = keys * (layout.num_actions + 1) + previous[:, 0] - NOTHING_YET
        if layout.message_values:
            keys = keys * (layout.message_values + 1) + previous[:, 1] - NOTHING_YET
    if layout.config.agent_number or networks > 1:
        keys += agents * (keys.max(initial=0) + 1)
    distinct, rows = np.unique(keys, return_inverse=True)
    size = len(distinct)
    if networks > 1:
        owners = np.zeros(size, np.intp)
        owners[rows] = agents
        counts = np.bincount(owners, minlength=networks)
        size = networks * counts.max()
        rows += (np.arange(networks) * counts.max() - (counts.cumsum() - counts))[agents]
    examples = np.zeros(size, np.intp)
    examples[rows] = np.arange(len(rows))
    return rows, examples


def _explore(
    best: Indices, agents: Indices, choosing: Mask, layout: Layout, exploration: Exploration
) -> Indices:
    """ε-greedy, for the action and the message separately."""
    rng, chosen = exploration.rng, best.copy()
    epsilons = [exploration.epsilon] + [exploration.message_epsilon] * (layout.message_values > 0)
    for column, epsilon in enumerate(epsilons):
        draws = rng.random(len(best))
        seats = ((draws < epsilon) & choosing).nonzero()[0]
        options = layout.message_values if column else layout.action_counts[agents[seats]]
        chosen[seats, column] = draws[seats] / epsilon * options  # below ε, a draw is uniform again
    return chosen
