"""Policies that act: one for each task of a batch, or one for a single env."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Tuple
from numpy.typing import NDArray

from metarl_agents.maml.network import CONTEXT
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.distributions import centre, choose, sample, thresholds
from metarl_agents.rl.outputs import Sampled
from metarl_agents.rl.policies import NumpyNormal
from metarl_agents.rl.spaces import MASK_KEY, Inputs, Mask

# Up to this many inputs, running the network once on every one-hot observation pays off.
_MOST_TABULATED_STATES = 128
_FEW_TASKS = 4  # For so few, as on a slow env's lanes, the calls cost more than the arithmetic.


class TaskActor:
    """An `Actor` for the rollouts: encoded observations in, undecoded actions out."""

    def __init__(self, policies: TaskPolicies, rng: np.random.Generator) -> None:
        self.spaces, self._rng = policies.network.spaces, rng
        self._all = policies
        self.start(slice(None), 1)

    def start(self, tasks: slice, lanes: int) -> None:
        self._policies = each = self._all[tasks]
        self._tasks, network = np.arange(self._all.count)[tasks, None], each.network
        plain = network.way == "mlp" and not self.spaces.choices and CONTEXT not in each.shared
        few = plain and each.count <= _FEW_TASKS
        self._normal = NumpyNormal(network.module, each.per_task) if few else None

    def act(self, observations: Inputs, masks: Mask | None = None) -> NDArray[Any]:
        spaces = self.spaces
        if self._all.network.form is Sampled:
            return self._from_each(observations, lambda each: sample(each, self._rng))
        if not spaces.choices:
            mean, log_std = (self._normal or self.outputs)(observations)
            return _finite(mean + np.exp(log_std) * self._rng.standard_normal(mean.shape))
        if spaces.discrete and masks is None and (states := _states(observations)) is not None:
            table = self._table.take(states + spaces.input_size * self._tasks, axis=1)
            return (table <= self._rng.random(states.shape)).sum(0)  # type: ignore[no-any-return]
        picks = choose(self.outputs(observations, masks)[0], spaces.choices, self._rng)
        return picks[..., 0] if spaces.discrete else picks

    def likeliest(self, observations: Inputs, masks: Mask | None) -> NDArray[Any]:
        if self._all.network.form is Sampled:
            return self._from_each(observations, lambda each: centre(each).numpy(force=True))
        values, choices = self.outputs(observations, masks)[0], self.spaces.choices
        if self.spaces.discrete or not choices:
            return values.argmax(-1) if choices else values
        return np.stack([p.argmax(-1) for p in np.split(values, np.cumsum(choices[:-1]), -1)], -1)

    def outputs(
        self, observations: Inputs, masks: Mask | None = None, policies: TaskPolicies | None = None
    ) -> tuple[NDArray[Any], ...]:
        each = policies or self._policies
        legal = None if masks is None else torch.from_numpy(masks).to(each.like.device)
        # No parameter requires a gradient here, so autograd records nothing.
        outputs = each.network.run(each, torch.from_numpy(observations).to(each.like), legal)
        return tuple(_finite(part.numpy(force=True)) for part in outputs)

    @cached_property
    def _table(self) -> NDArray[np.float64]:
        states = np.eye(self.spaces.input_size, dtype=np.float32)
        table = thresholds(*self.outputs(states, None, self._all))
        return table.reshape(len(table), self._all.count * len(states))

    def _from_each(self, observations: Inputs, draw: Any) -> NDArray[Any]:
        each = self._policies
        found = each.network.distributions(each, torch.from_numpy(observations).to(each.like))
        return _finite(np.stack([*map(draw, found)]).reshape(*observations.shape[:2], -1))


class BatchPolicy:
    """The adapted policies of `num_tasks` tasks."""

    def __init__(self, policies: TaskPolicies, rng: np.random.Generator) -> None:
        self.num_tasks, self.spaces = policies.count, policies.network.spaces
        self.policies, self._actor = policies, TaskActor(policies, rng)

    def act(self, observations: Any, deterministic: bool = False, masks: Any = None) -> Any:
        """Actions (tasks, lanes, …) for observations (tasks, lanes, …), among those `masks` allow.

        They are sampled, or with `deterministic` the likeliest.
        """
        inputs = self.spaces.encode(observations)
        if inputs.ndim != 3 or len(inputs) != self.num_tasks:
            raise ValueError(
                f"observations must have leading axes ({self.num_tasks} tasks, lanes), "
                f"got {inputs.shape[:-1]}"
            )
        return self.spaces.decode(
            self._act(inputs, self._legal(observations, masks), deterministic)
        )

    def probabilities(self, observations: Any, masks: Any = None) -> NDArray[np.float64]:
        """Each task's action probabilities (tasks, rows, actions) at observations (rows, …)."""
        if not self.spaces.discrete:
            raise TypeError(f"probabilities need Discrete actions, got {self.spaces.actions}")
        inputs = self.spaces.encode(observations)
        if inputs.ndim != 2:
            raise ValueError(f"observations must have one leading axis, got {inputs.shape[:-1]}")
        (log_probs,) = self._actor.outputs(inputs, self._legal(observations, masks))
        return torch.from_numpy(log_probs).double().softmax(-1).numpy()

    def _legal(self, observations: Any, masks: Any) -> Mask | None:
        return self.spaces.mask(observations, {MASK_KEY: masks})

    def _act(self, inputs: Inputs, masks: Mask | None, deterministic: bool) -> NDArray[Any]:
        if not np.isfinite(inputs).all():
            raise ValueError("observations must be finite, got NaN or infinity")
        return (self._actor.likeliest if deterministic else self._actor.act)(inputs, masks)


class AdaptedPolicy:
    """The policy adapted to one env. `masked` says that the env gives masks."""

    def __init__(self, batch_of_one: BatchPolicy, masked: bool) -> None:
        self._batch, self._masked = batch_of_one, masked

    def act(self, observation: Any, deterministic: bool = False, *, info: Any = None) -> Any:
        """An action for the env: sampled, or with `deterministic` the likeliest.

        Where the env's `action_mask` comes in `info`, that is needed too.
        """
        spaces = self._batch.spaces
        last = observation[-1] if isinstance(observation, tuple) and observation else None
        if isinstance(last, dict) and not isinstance(spaces.observations, Tuple):
            raise TypeError("act takes the observation alone, got all that reset or step returned")
        if isinstance(deterministic, dict):  # act(observation, info)
            deterministic, info = False, deterministic
        inputs, mask = spaces.encode_one(observation), spaces.mask(observation, info)
        if mask is not None:
            spaces.check_playable(mask)
        elif self._masked and info is None:
            raise TypeError(f"this env has an {MASK_KEY}; call act(observation, info=info)")
        action = spaces.decode_one(self._batch._act(inputs[None, None], mask, deterministic)[0, 0])
        return int(action) if spaces.discrete and action.dtype == np.int64 else action

    def probabilities(self, observations: Any, masks: Any = None) -> NDArray[np.float64]:
        """Action probabilities (rows, actions) at observations (rows, …)."""
        return np.squeeze(self._batch.probabilities(observations, masks), 0)


def _finite(array: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(array).all():
        raise FloatingPointError(
            "the policy's outputs are not finite; check the env's observations and rewards, "
            "or lower the inner step size"
        )
    return array


def _states(inputs: Inputs) -> NDArray[np.intp] | None:
    """Where the 1 of each input is, if all are one-hot and few enough to tabulate."""
    size = inputs.shape[-1]
    if size > _MOST_TABULATED_STATES:
        return None
    states: NDArray[np.intp] = inputs.argmax(-1)
    one_hot = np.eye(size, dtype=np.float32).take(states, axis=0)
    return states if (one_hot == inputs).all() else None
