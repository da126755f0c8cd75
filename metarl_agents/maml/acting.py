"""Policies that act: one for each task of a batch, or one for a single env."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from metarl_agents.maml.networks import TaskNetworks
from metarl_agents.maml.spaces import Spaces

# Up to this many inputs, running the network once on every one-hot observation pays off.
_MOST_TABULATED_STATES = 128


class BatchPolicy:
    """The adapted policies of `num_tasks` tasks."""

    def __init__(
        self, networks: TaskNetworks, spaces: Spaces, num_tasks: int, rng: np.random.Generator
    ) -> None:
        self.num_tasks = num_tasks
        self.spaces = spaces
        self._networks = networks
        self._rng = rng

    def act(self, observations: Any, deterministic: bool = False) -> NDArray[Any]:
        """Actions (tasks, lanes, …) for observations (tasks, lanes, …).

        They are sampled, or with `deterministic` the likeliest.
        """
        inputs = self.spaces.encode(observations)
        if inputs.ndim != 3 or len(inputs) != self.num_tasks:
            raise ValueError(
                f"observations must have leading axes ({self.num_tasks} tasks, lanes), "
                f"got shape {np.shape(observations)}"
            )
        if not np.isfinite(inputs).all():
            raise ValueError("observations must be finite, got NaN or infinity")
        if not deterministic:
            return self.spaces.decode(self.sample(inputs))
        outputs = self._outputs(inputs)
        likeliest = outputs.argmax(-1) if self.spaces.discrete else np.split(outputs, 2, -1)[0]
        return self.spaces.decode(likeliest)

    def probabilities(self, observations: Any) -> NDArray[np.float64]:
        """Each task's action probabilities (tasks, rows, actions) at observations (rows, …)."""
        if not self.spaces.discrete:
            raise TypeError(f"probabilities need Discrete actions, got {self.spaces.actions}")
        inputs = self.spaces.encode(observations)
        if inputs.ndim != 2:
            raise ValueError(
                f"observations must have one leading axis, got shape {np.shape(observations)}"
            )
        return _softmax(self._outputs(inputs))

    def sample(self, inputs: NDArray[np.float32]) -> NDArray[Any]:
        """Action indices, or unclipped normal draws, for encoded inputs (tasks, lanes, size)."""
        if not self.spaces.discrete:
            mean, log_std = np.split(self._outputs(inputs), 2, -1)
            draws: NDArray[Any] = mean + np.exp(log_std) * self._rng.standard_normal(mean.shape)
            return draws
        states = _one_hot_states(inputs)
        if states is None:
            thresholds = _thresholds(self._outputs(inputs))
        else:
            rows = states + inputs.shape[-1] * np.arange(self.num_tasks)[:, None]
            thresholds = self._tabulated_thresholds.take(rows, axis=1)
        actions: NDArray[np.int64] = (thresholds <= self._rng.random(inputs.shape[:2])).sum(0)
        return actions

    @cached_property
    def _tabulated_thresholds(self) -> NDArray[np.float64]:
        size = self.spaces.input_size
        thresholds = _thresholds(self._outputs(np.eye(size, dtype=np.float32)))
        return thresholds.reshape(len(thresholds), self.num_tasks * size)

    @torch.inference_mode()
    def _outputs(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        like = self._networks.params.vectors[0]
        outputs, _ = self._networks.forward(torch.from_numpy(inputs).to(like))
        array = outputs.expand(self.num_tasks, -1, -1).cpu().numpy().astype(np.float64)
        if not np.isfinite(array).all():
            raise FloatingPointError(
                "the policy's outputs are not finite; check the env's observations and rewards, "
                "or lower inner_step_size"
            )
        return array


class AdaptedPolicy:
    """The policy adapted to one env."""

    def __init__(self, batch_of_one: BatchPolicy) -> None:
        self._batch = batch_of_one

    def act(self, observation: Any, deterministic: bool = False) -> Any:
        """An action for the env: sampled, or with `deterministic` the likeliest."""
        if isinstance(observation, tuple) and observation and isinstance(observation[-1], dict):
            raise TypeError("act takes the observation alone, got all that reset or step returned")
        shape = self._batch.spaces.observations.shape
        if np.shape(observation) != shape:
            raise ValueError(f"an observation must have shape {shape}, got {np.shape(observation)}")
        action = self._batch.act(np.asarray(observation)[None, None], deterministic)[0, 0, ...]
        return int(action) if self._batch.spaces.discrete else action

    def probabilities(self, observations: Any) -> NDArray[np.float64]:
        """Action probabilities (rows, actions) at observations (rows, …)."""
        return np.squeeze(self._batch.probabilities(observations), 0)


def _softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return torch.from_numpy(logits).softmax(-1).numpy()


def _thresholds(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cumulative probabilities (actions − 1, …): an action is how many lie below a uniform draw."""
    return np.moveaxis(_softmax(logits), -1, 0)[:-1].cumsum(0)


def _one_hot_states(inputs: NDArray[np.float32]) -> NDArray[np.intp] | None:
    """Where the 1 of each input is, if all are one-hot and few enough to tabulate."""
    size = inputs.shape[-1]
    if size > _MOST_TABULATED_STATES:
        return None
    states: NDArray[np.intp] = inputs.argmax(-1)
    one_hot = np.eye(size, dtype=np.float32).take(states, axis=0)
    return states if (one_hot == inputs).all() else None
