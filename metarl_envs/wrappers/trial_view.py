"""What a learner sees during a trial: the input of RL² (Duan et al., 2016)."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, flatten_space
from numpy.typing import NDArray

from metarl_envs.checks import fits

Rows = NDArray[np.float32]

_LARGEST = np.finfo(np.float32).max  # Gymnasium's checker warns of infinite bounds


class _Columns:
    """A run of columns that holds a `Discrete` as one-hot, or a `Box` flattened."""

    def __init__(self, what: str, space: gym.Space[Any], first: int, lanes: int | None) -> None:
        if not isinstance(space, Box | Discrete):
            raise TypeError(f"trials need a Box or Discrete {what} space, got {space}")
        flat = flatten_space(space)
        assert isinstance(flat, Box)
        self.low, self.high = flat.low.astype(np.float32), flat.high.astype(np.float32)
        self.end = first + len(self.low)
        self.one_hot = isinstance(space, Discrete)
        self._origin = first - int(space.start) if isinstance(space, Discrete) else first
        self._lanes = None if lanes is None else np.arange(lanes)
        self._span = slice(first, self.end) if lanes is None else np.s_[:, first : self.end]
        self._flat = isinstance(space, Box) and len(space.shape) == 1
        self._shape = (-1,) if lanes is None else (lanes, -1)

    def write(self, rows: Rows, value: Any) -> None:
        if self._flat:
            rows[self._span] = value
        elif not self.one_hot:
            rows[self._span] = np.reshape(value, self._shape)
        elif self._lanes is None:
            rows[self._origin + int(value)] = 1
        else:
            cells = self._lanes * rows.shape[1] + self._origin
            cells += np.asarray(value, np.intp)
            rows.reshape(-1)[cells] = 1

    def clip(self, rows: Rows) -> None:
        rows[self._span] = np.minimum(np.maximum(rows[self._span], self.low), self.high)


class TrialView:
    """Rows of [observation, previous action, previous reward, whether that step ended an episode].

    The spaces are those of one env. With `lanes`, every argument has that leading axis.
    """

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        lanes: int | None = None,
    ) -> None:
        self._observation = _Columns("observation", observation_space, 0, lanes)
        self._action = _Columns("action", action_space, self._observation.end, lanes)
        size = self._action.end + 2
        fits("a batch of trial observations", (lanes or 1) * size)
        self._shape = (size,) if lanes is None else (lanes, size)
        # The action's columns are 0 before the first step, whatever its own bounds.
        low = np.r_[self._observation.low, np.minimum(self._action.low, 0), -_LARGEST, 0]
        high = np.r_[self._observation.high, np.maximum(self._action.high, 0), _LARGEST, 1]
        self.space = Box(low.astype(np.float32), high.astype(np.float32))

    def first(self, observation: Any) -> Rows:
        """At the start of a trial."""
        rows = np.zeros(self._shape, np.float32)
        self._observation.write(rows, observation)
        return rows

    def after(self, observation: Any, action: Any, reward: Any, ended: Any) -> Rows:
        """After a step. A `Box` action is clipped to its space, so that the row is within ours."""
        rows = self.first(observation)
        self._action.write(rows, action)
        if not self._action.one_hot:
            self._action.clip(rows)
        columns = rows if rows.ndim == 1 else rows.T
        columns[-2], columns[-1] = reward, ended
        return rows

    def forget(self, rows: Rows, lanes: NDArray[np.bool_]) -> None:
        """Turn the rows of `lanes` into those of `first`."""
        rows[lanes, self._observation.end :] = 0
