"""What the Q-values should be: Q(λ) targets, in units that do not depend on the rewards' own."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from metarl_agents.comm.layout import Floats, Indices, Layout, Mask, Seats, best
from metarl_agents.comm.play import Played
from metarl_agents.rl.advantages import discounted_sums

Reals = NDArray[np.float64]

_SLOWEST_RATE = 0.02


@dataclass(frozen=True)
class ReturnScale:
    """A network's output q at step t stands for the return `means[t] + deviation * q`.

    Taking a mean off each reward instead would change what an early end of a game is worth.
    """

    means: Reals = field(default_factory=lambda: np.zeros(0))
    variance: float = 0.0
    length: float = 0.0
    """The mean number of steps in a game."""
    highest: float | None = None
    """The highest undiscounted return of any game."""
    updates: int = 0

    @property
    def deviation(self) -> float:
        rounding = 1e-9 * float(np.abs(self.means).max(initial=0))
        return max(self.variance**0.5, rounding) or 1.0

    def mean(self, step: int) -> float:
        """The first step's mean, moved as far as it takes to be within a deviation of this one's.

        So in most games it is one number, and a team need not know the date to learn its values.
        """
        if step >= len(self.means):
            return 0.0
        own, reach = float(self.means[step]), self.variance**0.5
        return min(max(float(self.means[0]), own - reach), own + reach)

    def updated(self, waves: Sequence[Played], discount: float) -> "ReturnScale":
        """Running averages, moved toward the discounted returns of `waves`."""
        steps, returns = [], []
        for wave in waves:
            steps.append(wave.running.nonzero()[0])
            returns.append(discounted_sums(wave.rewards[None], discount)[0][wave.running])
        at, values = np.concatenate(steps), np.concatenate(returns)
        counts, rate = np.bincount(at), max(1 / (self.updates + 1), _SLOWEST_RATE)
        found = np.bincount(at, values) / counts
        means = np.concatenate([self.means, found[len(self.means) :]])
        means[: len(found)] += rate * (found - means[: len(found)])
        variance = self.variance + rate * (np.square(values - means[at]).mean() - self.variance)
        length = self.length + rate * (len(at) / counts[0] - self.length)
        highest = max(float(wave.rewards.sum(0).max()) for wave in waves)
        highest = highest if self.highest is None else max(highest, self.highest)
        return ReturnScale(means, float(variance), float(length), highest, self.updates + 1)


def heads(layout: Layout, seats: Seats, choices: Indices) -> tuple[Indices, Mask]:
    """The output columns (rows, 2) of the Q-values of `choices`, and which of them count.

    DIAL's messages have no Q-values. In RIAL an agent who can only speak is valued by its message.
    """
    counted = np.zeros(choices.shape, np.bool_)
    if layout.config.algorithm == "RIAL" and layout.message_size:
        counted[:, 1] = seats.choosing & (layout.message_counts[seats.agents] > 1)
    counted[:, 0] = ~counted[:, 1] | (layout.action_counts[seats.agents] > 1)
    return (choices + np.array([0, layout.num_actions])) * counted, counted


def team_mean(values: Reals, games: Indices) -> Reals:
    """For each row, the mean over the agents who take this step of its game."""
    mean: Reals = np.bincount(games, values)[games] / np.bincount(games)[games]
    return mean


def targets(
    layout: Layout, played: Played, later: Sequence[Floats], scale: ReturnScale
) -> list[Reals]:
    """Each seat's target at each step, given the target network's outputs `later`.

    y = r + γ (V' + λ (y' − V')), where ' is the agent's own next step, and V' the mean Q-value of
    its best action and best message. λ is 0 where that step explored (Watkins), and the end of a
    game is worth 0.
    """
    config, deviation = layout.config, scale.deviation
    future = np.zeros((played.rewards.shape[1], len(layout.agents)))
    found, time = [], len(played.rewards)
    for step, outputs in zip(played.steps[::-1], later[::-1], strict=True):
        seats, greedy, chosen = step.seats, step.greedy, step.chosen
        while time > seats.step:
            time -= 1
            future = played.rewards[time, :, None] + config.discount * future
        wanted = future[seats.games, seats.agents] + deviation * step.bonus
        found.append((wanted - scale.mean(time)) / deviation)

        columns, counted = heads(layout, seats, greedy)
        explored = ((chosen != greedy) & counted).any(1)
        if not config.double_q:
            own = greedy.copy()
            own[:, 0] = best(outputs[:, : layout.num_actions], seats.actions())
            if counted[:, 1].any():
                own[:, 1] = best(outputs[:, layout.messages], seats.messages(own[:, 0]))
            columns, _ = heads(layout, seats, own * seats.choosing[:, None])
        both = outputs[np.arange(len(outputs))[:, None], columns] * counted
        value = both.sum(1, np.float64) / counted.sum(1) + config.duelling * outputs[:, -1]
        if config.team_value:
            value, wanted, explored = (team_mean(x, seats.games) for x in (value, wanted, explored))
        value = scale.mean(time) + deviation * value
        trace = config.trace_decay * (explored == 0)
        future[seats.games, seats.agents] = value + trace * (wanted - value)
    return found[::-1]


def errors(layout: Layout, played: Played, later: Sequence[Tensor], scale: ReturnScale) -> Tensor:
    """Each chosen Q-value less its target, as one vector."""
    if not played.steps:
        return torch.zeros(0, device=layout.config.device)
    outputs = torch.cat([step.outputs for step in played.steps])
    wanted = np.concatenate(targets(layout, played, [x.numpy(force=True) for x in later], scale))
    found = (heads(layout, step.seats, step.chosen) for step in played.steps)
    columns, counted = (np.concatenate(part) for part in zip(*found, strict=True))
    values = outputs.gather(1, torch.from_numpy(columns).to(outputs.device))
    if layout.config.duelling:
        values = values + outputs[:, -1:]
    misses = values - torch.from_numpy(wanted[:, None]).to(values)
    misses = misses * torch.from_numpy(counted).to(values)
    if not layout.config.team_value:
        return misses.flatten()
    # Each agent's error is the team's, so n of them are as one that is √n times as large.
    count = played.rewards.shape[1]
    groups = np.concatenate([step.seats.step * count + step.seats.games for step in played.steps])
    sizes = torch.from_numpy(np.bincount(groups).clip(1)).to(misses)
    index = torch.from_numpy(groups).to(misses.device)
    sums = misses.new_zeros(len(sizes), 2).index_add(0, index, misses)
    return (sums * sizes.rsqrt()[:, None]).flatten()
