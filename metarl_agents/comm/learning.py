"""From played games to a gradient: Q(λ) targets, and backpropagation through all days."""

from collections.abc import Sequence

import numpy as np
import torch

from metarl_agents.comm.layout import Floats, Indices, Layout
from metarl_agents.comm.network import Network
from metarl_agents.comm.unroll import Day, NodeTable, to_numpy
from metarl_agents.comm.wire import Wire


def replay(target: Network, days: Sequence[Day]) -> list[Floats]:
    """The target network's outputs for each seat, on the very inputs that the agent had."""
    table, outputs = NodeTable(target, days[-1].nodes.stop), []
    for day in days:
        forward = target.step(day.inputs, table.read(day.parents))
        table.write(day.first_node, forward.memory)
        outputs.append(to_numpy(forward.outputs).take(day.rows, 0))
    return outputs


def targets(layout: Layout, days: Sequence[Day], later: Sequence[Floats]) -> list[Floats]:
    """What each seat's chosen Q-values should be, given the target network's outputs `later`.

    y = r + γ · (V' + λ · (y' − V')), where ' is the agent's own next step and V' the mean of its
    best action's and best message's values. λ is 0 where that step explored (Watkins), and the end
    of a game is worth 0.
    """
    config, team_size = layout.config, len(layout.agents)
    future = np.zeros(len(days[0].rewards) * team_size, np.float32)
    found = []
    for day, outputs in zip(reversed(days), reversed(later), strict=True):
        future = day.rewards.repeat(team_size) + np.float32(config.discount) * future
        found.append(future.take(day.seats))
        best = day.best if config.double_q else layout.best(outputs, day.agents, day.choosing)
        values = outputs.take(_places(layout, best))
        value = values[0]
        greedy = day.chosen[:, 0] == day.best[:, 0]
        if layout.message_values:
            value = np.where(day.choosing, (value + values[1]) / 2, value)
            greedy &= day.chosen[:, 1] == day.best[:, 1]
        future[day.seats] = value + config.trace_decay * greedy * (found[-1] - value)
    return found[::-1]


def backpropagate(
    network: Network, days: Sequence[Day], wanted: Sequence[Floats], wire: Wire | None
) -> float:
    """Set `network.gradient` to that of the loss, and return the loss.

    The loss is the squared error of every chosen action's and message's Q-value, summed over days
    and averaged over games and agents. Only `wire` carries gradients from one agent to another.
    """
    layout, games = network.layout, len(days[0].rewards)
    scale, loss = 1 / (games * len(layout.agents)), 0.0
    d_memory = NodeTable(network, days[-1].nodes.stop)
    network.gradient.zero_()
    for number, day in reversed(list(enumerate(days))):
        places = _places(layout, day.chosen)
        errors = day.outputs.take(places) - wanted[number]
        errors[1:] *= day.choosing
        loss += scale * float(np.vdot(errors, errors))
        d_seats = np.zeros_like(day.outputs)
        d_seats.put(places, 2 * scale * errors)
        if wire is not None:
            room = to_numpy(day.inputs)[day.rows, 0].nonzero()[0]
            d_seats[room, layout.num_actions :] = wire.send_backward(number)

        size = day.parents.shape[0]
        cells = np.arange(layout.output_size)[:, None] + day.rows * layout.output_size
        d_nodes = np.bincount(cells.ravel(), d_seats.T.ravel(), size * layout.output_size)
        d_outputs = torch.from_numpy(d_nodes).to(network.gradient).view_as(day.forward.outputs)
        d_seen, d_parents = day.forward.backward(d_outputs, d_memory.read(day.nodes))
        for table, gradient in zip(d_memory.layers, d_parents, strict=True):
            table.index_add_(0, day.parents, gradient.flatten(0, 1))
        if wire is not None:  # after the first day, an occupant has a node to itself
            wire.hear_backward(number, to_numpy(d_seen).take(day.rows[room], 0)[:, layout.switch])
    return loss


def node_counts(network: Network, days: Sequence[Day]) -> torch.Tensor:
    """How many seats share each node: (networks, the rows of all days)."""
    counts = [np.bincount(day.rows, minlength=len(day.parents)) for day in days]
    joined = np.concatenate([count.reshape(network.count, -1) for count in counts], axis=1)
    return torch.from_numpy(joined).to(network.parameters)


def _places(layout: Layout, choices: Indices) -> Indices:
    """Where the Q-values of `choices` lie in flattened outputs: (1 or 2, seats)."""
    starts = np.arange(len(choices)) * layout.output_size
    if not layout.message_values:
        return (starts + choices[:, 0])[None]
    return np.array([starts + choices[:, 0], starts + choices[:, 1] + layout.num_actions])
