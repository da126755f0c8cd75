"""The sizes of things in an env, measured from play, so that no setting depends on its units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.rl.rollouts import Episodes

BOUND = 10.0
"""No input of a network is further from 0 than this."""


@dataclass(frozen=True, eq=False)
class Scales:
    """Statistics of all the trials that an agent has trained on."""

    observation_means: NDArray[np.float64]
    observation_variances: NDArray[np.float64]
    binary: NDArray[np.bool_]
    """The columns that have only been 0 or 1. They are not rescaled."""
    steps: int = 0
    trials: int = 0
    shortest: int = 0
    longest: int = 0
    """Steps in an episode."""
    reward_centre: float = 0.0
    """The mean reward of the first trials, which are played at random."""
    reward_square: float = 0.0
    """The mean square of a reward's distance from that centre."""
    masked: bool = False
    """Whether the env has given action masks."""

    @classmethod
    def unmeasured(cls, size: int) -> "Scales":
        return cls(np.zeros(size), np.zeros(size), np.ones(size, bool))

    @property
    def trial_length(self) -> float:
        return self.steps / self.trials

    @property
    def reward_unit(self) -> float:
        return float(self.reward_square**0.5) or abs(self.reward_centre) or 1.0

    @property
    def reward_offset(self) -> float:
        """What can be taken from every reward without changing which policy is best."""
        return self.reward_centre if self.shortest == self.longest else 0.0

    def including(self, played: Episodes) -> "Scales":
        """These statistics with more trials added, which were played one a task."""
        alive = played.alive[..., 0]
        rewards = played.rewards[..., 0][alive].astype(np.float64)
        seen = played.observations[:, :, 0][alive]
        lengths = np.diff(np.flatnonzero(played.ends[..., 0][alive]), prepend=-1)
        share = len(rewards) / (self.steps + len(rewards))
        centre = self.reward_centre if self.steps else float(rewards.mean())
        square = float(np.square(rewards - centre).mean())
        means = seen.mean(axis=0, dtype=np.float64)
        binary = self.binary & ((seen == 0) | (seen == 1)).all(axis=0)
        variances = means * (1 - means)
        variances[~binary] = seen[:, ~binary].var(axis=0, dtype=np.float64)
        moved = means - self.observation_means
        pooled = (1 - share) * (self.observation_variances + share * moved**2) + share * variances
        return Scales(
            observation_means=self.observation_means + share * moved,
            observation_variances=pooled,
            binary=binary,
            steps=self.steps + len(rewards),
            trials=self.trials + len(alive),
            shortest=min(self.shortest or int(lengths.max()), int(lengths.min())),
            longest=max(self.longest, int(lengths.max())),
            reward_centre=centre,
            reward_square=self.reward_square + share * (square - self.reward_square),
            masked=self.masked or played.masks is not None,
        )

    def restored(self, state: Mapping[str, Any]) -> "Scales":
        """The scales whose fields are in `state`, which must be for observations of this size."""
        shapes = {name: np.shape(value) for name, value in state.items()}
        if shapes != {name: np.shape(value) for name, value in vars(self).items()}:
            raise ValueError(f"the state's scales are not for {len(self.binary)} observed values")
        if not all(np.isfinite(value).all() for value in state.values()):
            raise ValueError("the state's scales must be finite, got NaN or infinity")
        return Scales(**state)

    def rewards(self, rewards: NDArray[Any], steps: NDArray[Any] | int = 1) -> NDArray[np.float32]:
        """Rewards, each earned over `steps`, as a network reads them. 0 until some are measured."""
        if not self.steps:
            return np.zeros(np.shape(rewards), np.float32)
        scaled = (np.asarray(rewards, np.float64) - steps * self.reward_centre) / self.reward_unit
        return scaled.clip(-BOUND, BOUND).astype(np.float32)

    def observations(self, observations: NDArray[np.float32]) -> NDArray[np.float32]:
        """Encoded observations as a network reads them."""
        if self.binary.all():
            return observations.clip(-BOUND, BOUND)
        deviations = np.sqrt(self.observation_variances)
        units = np.where(self.binary | (deviations == 0), 1.0, deviations)
        scaled = (observations - self.observation_means * ~self.binary) / units
        return scaled.clip(-BOUND, BOUND).astype(np.float32)
