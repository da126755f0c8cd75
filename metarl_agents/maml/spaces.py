"""Between an env's spaces and the flat arrays that a network takes and gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, flatdim
from numpy.typing import NDArray


@dataclass(frozen=True)
class Spaces:
    """`Box` or `Discrete` observations and actions. Arrays may have any leading axes."""

    observations: Box | Discrete
    actions: Box | Discrete
    scale_actions: bool

    @classmethod
    def of(cls, env: Any, scale_actions: bool) -> "Spaces":
        observations, actions = env.observation_space, env.action_space
        if not isinstance(observations, Box | Discrete):
            raise TypeError(
                f"MAML needs Box or Discrete observations, got {observations}; "
                "gymnasium.wrappers.FlattenObservation makes a Box of most spaces"
            )
        continuous = isinstance(actions, Box) and np.issubdtype(actions.dtype, np.floating)
        if not (continuous or isinstance(actions, Discrete)):
            raise TypeError(f"MAML needs Discrete or floating-point Box actions, got {actions}")
        return cls(observations, actions, scale_actions)

    @property
    def discrete(self) -> bool:
        return isinstance(self.actions, Discrete)

    @property
    def input_size(self) -> int:
        return flatdim(self.observations)

    @property
    def output_size(self) -> int:
        return flatdim(self.actions)

    def check_same(self, observations: Space[Any], actions: Space[Any]) -> None:
        """Refuse spaces that the network cannot serve. Bounds on observations do not matter."""
        ours = self.observations
        boxes = isinstance(ours, Box) and isinstance(observations, Box)
        if not (ours.shape == observations.shape if boxes else ours == observations):
            raise ValueError(
                f"this MAML takes observations in {ours}, got an env with {observations}"
            )
        if self.actions != actions:
            raise ValueError(
                f"this MAML gives actions in {self.actions}, got an env with {actions}"
            )

    def encode(self, observations: Any) -> NDArray[np.float32]:
        """A new array (…, input_size): boxes flattened, discrete observations one-hot."""
        space = self.observations
        if isinstance(space, Discrete):
            values = np.arange(space.start, space.start + space.n)
            one_hot: NDArray[np.bool_] = np.asarray(observations)[..., None] == values
            if not one_hot.any(-1).all():
                raise ValueError(f"observations must be in {space}, got {observations!r}")
            return one_hot.astype(np.float32)
        array = np.array(observations, np.float32)
        leading = array.shape[: array.ndim - len(space.shape)]
        if array.shape != leading + space.shape:
            raise ValueError(f"an observation must have shape {space.shape}, got {array.shape}")
        return array.reshape(*leading, self.input_size)

    def decode(self, actions: NDArray[Any]) -> NDArray[Any]:
        """The policy's samples as members of the action space."""
        space = self.actions
        if isinstance(space, Discrete):
            return np.asarray(actions + space.start)
        actions = actions.reshape(actions.shape[:-1] + space.shape)
        if self.scale_actions and space.is_bounded():
            actions = space.low + (actions + 1) * (space.high - space.low) / 2
        return np.asarray(np.clip(actions, space.low, space.high), space.dtype)
