"""What the Q-values should be: Q(λ) targets, in units that do not depend on the rewards' own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metarl_agents.comm.config import QConfig
from metarl_agents.comm.layout import Mask
from metarl_agents.rl.advantages import discounted_sums
from metarl_agents.rl.players import PlayedGames

Reals = NDArray[np.float64]

_SLOWEST_RATE = 0.02


@dataclass(frozen=True)
class ReturnScale:
    """A network's output q at step t stands for the return `offsets(…)[t] + deviation * q`.

    Taking a mean off each reward instead would change what an early end of a game is worth.
    """

    means: tuple[float, ...] = ()
    variance: float = 0.0
    length: float = 0.0
    """The mean number of steps in a game."""
    updates: int = 0

    @property
    def deviation(self) -> float:
        rounding = 1e-9 * max(map(abs, self.means), default=0)
        return float(max(self.variance**0.5, rounding) or 1.0)

    def offsets(self, steps: int) -> Reals:
        """The first step's mean, moved as far as it takes to be within a deviation of each one's.

        So in most games it is one number, and a team need not know the date to learn its values.
        """
        means, reach = np.array(self.means[:steps] or [0.0] * steps), self.variance**0.5
        offsets: Reals = np.clip(means[0], means - reach, means + reach)
        return offsets

    def updated(self, played: PlayedGames, discount: float) -> "ReturnScale":
        """Running averages, moved toward the discounted returns of the games."""
        returns, running = discounted_sums(played.rewards, discount), played.running
        latest, rate = returns.sum(0) / running.sum(0), max(1 / (self.updates + 1), _SLOWEST_RATE)
        means = np.concatenate([self.means, latest[len(self.means) :]])
        means[: len(latest)] += rate * (latest - means[: len(latest)])
        squares = np.square(returns - means[: len(latest)])[running].mean()
        variance = self.variance + rate * (squares - self.variance)
        length = self.length + rate * (played.lengths.mean() - self.length)
        return ReturnScale(tuple(means.tolist()), float(variance), float(length), self.updates + 1)


def lambda_targets(
    rewards: Reals, values: Reals, acting: Mask, explored: Mask, scale: ReturnScale, config: QConfig
) -> Reals:
    """y = r + γ (V' + λ (y' − V')), from rewards (steps, games) and V (steps, games, agents).

    ' is the agent's own next step, and the rewards of the steps between are summed. λ is 0 where
    that step explored (Watkins), and the end of a game is worth 0. Values and targets are in the
    units of `scale`.
    """
    offsets = scale.offsets(len(rewards))[:, None, None]
    values, traces = offsets + scale.deviation * values, config.trace_decay * ~explored
    targets, future = np.empty_like(values), np.zeros_like(values[0])
    for time in reversed(range(len(rewards))):
        targets[time] = future = rewards[time, :, None] + config.discount * future
        future = np.where(
            acting[time], values[time] + traces[time] * (future - values[time]), future
        )
    return (targets - offsets) / scale.deviation
