"""Play a batch of games, keeping what is needed to learn from it.

A seat is one agent in one game, numbered `game * agents + agent`. Seats with the same history have
the same hidden state and Q-values, so the network runs once for each distinct history: a node.
Finished games cost nothing, and the pass that acts is the pass that is differentiated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.games import Games
from metarl_agents.comm.layout import NOTHING_YET, Floats, Indices, Layout, Mask
from metarl_agents.comm.network import Network, Pass
from metarl_agents.comm.wire import Wire
from metarl_envs.checks import fits


@dataclass(frozen=True)
class Exploration:
    rng: np.random.Generator
    epsilon: float
    message_epsilon: float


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
            end = first + len(rows)
            if end > len(table):
                fits("the hidden states of a batch of games", end * table.shape[1] * len(memory))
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
    team_size = len(layout.agents)
    nodes = np.zeros(games.count * team_size, np.intp)
    previous = np.full((len(nodes), 2), NOTHING_YET)
    table, first_node = NodeTable(network, games.count + 1), 1
    days: list[Day] = []
    while len(days) < config.max_steps and games.playing.any():
        stepping = games.playing
        if config.outside == "skip":
            stepping = stepping & layout.choosing(games.observations)
        seats = np.flatnonzero(stepping)
        game, agents = np.divmod(seats, team_size)
        observations = games.observations.reshape(len(nodes), -1).take(seats, 0)
        choosing, before = layout.choosing(observations), previous.take(seats, 0)
        sights = games.sights(observations, game)
        if wire is not None:
            room = np.flatnonzero(observations[:, 0])
            observations[room, wire.columns] = wire.hear(game[room], observations[room])
            if days:  # no two real-valued messages are alike
                sights = sights + (observations[:, 0] != 0) * (config.num_messages + 1) * game

        parents = nodes.take(seats)
        known = [before[:, 0] - NOTHING_YET] if config.previous_action else []
        known += [before[:, 1] - NOTHING_YET] if known and layout.message_values else []
        rows, examples = _distinct(network.count, agents, [parents, sights, *known])
        features = layout.inputs(
            observations.take(examples, 0), agents[examples], len(days), before.take(examples, 0)
        )
        inputs = torch.from_numpy(features).to(device).view(network.count, -1, layout.input_size)
        parent_nodes = torch.from_numpy(parents[examples]).to(device)
        forward = network.step(inputs, table.read(parent_nodes), exploration and exploration.rng)
        table.write(first_node, forward.memory)
        nodes[seats] = first_node + rows

        outputs = to_numpy(forward.outputs).take(rows, 0)
        best = layout.best(outputs, agents, choosing)
        chosen = (
            best if exploration is None else _explore(best, agents, choosing, layout, exploration)
        )
        if wire is not None:
            chosen[room, 1] = wire.send(game[room], outputs[room, layout.num_actions :])
        previous[seats] = chosen
        actions = np.tile(layout.idle_actions, games.count)
        actions[seats] = layout.env_actions(chosen, agents)
        rewards = games.step(actions.reshape(games.count, team_size))
        choices = choosing, outputs, best, chosen
        days.append(
            Day(seats, agents, rows, *choices, rewards, first_node, parent_nodes, inputs, forward)
        )
        first_node += len(examples)
    return days


def returns(days: Sequence[Day], games: int) -> Any:
    """Each game's undiscounted return."""
    return sum((day.rewards for day in days), np.zeros(games))


def _distinct(networks: int, agents: Indices, parts: list[Indices]) -> tuple[Indices, Indices]:
    """Each seat's row among the distinct (agent, *parts), and a seat for each row.

    With a network for each agent, each gets an equal block of rows. No seat uses the spare ones.
    """
    keys = agents
    for part in parts:
        keys = keys * (part.max(initial=0) + 1) + part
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
        seats = np.flatnonzero((draws < epsilon) & choosing)
        options = layout.message_values if column else layout.action_counts[agents[seats]]
        chosen[seats, column] = draws[seats] / epsilon * options  # below ε, a draw is uniform again
    return chosen
