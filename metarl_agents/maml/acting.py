"""Policies that act: one for each task of a batch, on a trial, or for a single env."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Tuple
from numpy.typing import NDArray

from metarl_agents.interface import Step
from metarl_agents.maml.network import CONTEXT, Network
from metarl_agents.maml.per_task import TaskPolicies
from metarl_agents.rl.actors import SinglePlayer, finite
from metarl_agents.rl.distributions import centre, choose, sample, thresholds
from metarl_agents.rl.outputs import Sampled
from metarl_agents.rl.policies import NumpyNormal
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.spaces import MASK_KEY, Inputs, Mask
from metarl_envs.checks import fits

# Up to this many inputs, running the network once on every one-hot observation pays off.
_MOST_TABULATED_STATES = 128
_FEW_TASKS = 4  # For so few, as on a slow env's lanes, the calls cost more than the arithmetic.


class TaskActor:
    """An `Actor` for the rollouts: encoded observations in, undecoded actions out."""

    def __init__(self, network: Network, policies: TaskPolicies, rng: np.random.Generator) -> None:
        self.network, self.spaces, self.policies, self._rng = network, network.spaces, policies, rng
        self.deterministic = False
        self.start(slice(None), 1)

    def start(self, tasks: slice, lanes: int) -> None:
        self._playing = playing = self.policies[tasks]
        self._tasks = np.arange(self.policies.count)[tasks, None]
        normal = self.network.way == "mlp" and not self.spaces.choices
        in_numpy = normal and CONTEXT not in playing.shared and playing.count <= _FEW_TASKS
        self._normal = NumpyNormal(self.network.module, playing.per_task) if in_numpy else None

    def act(self, observations: Inputs, masks: Mask | None = None) -> NDArray[Any]:
        spaces = self.spaces
        if self.deterministic:
            return self._likeliest(observations, masks)
        if self.network.form is Sampled:
            return self._from_each(observations, lambda drawn: sample(drawn, self._rng))
        if not spaces.choices:
            mean, log_std = (self._normal or self.outputs)(observations)
            return _finite(mean + np.exp(log_std) * self._rng.standard_normal(mean.shape))
        if spaces.discrete and masks is None and (states := _states(observations)) is not None:
            table = self._table.take(states + spaces.input_size * self._tasks, axis=1)
            return (table <= self._rng.random(states.shape)).sum(0)  # type: ignore[no-any-return]
        picks = choose(self.outputs(observations, masks)[0], spaces.choices, self._rng)
        return picks[..., 0] if spaces.discrete else picks

    def _likeliest(self, observations: Inputs, masks: Mask | None) -> NDArray[Any]:
        if self.network.form is Sampled:
            return self._from_each(observations, lambda drawn: centre(drawn).numpy(force=True))
        values, choices = self.outputs(observations, masks)[0], self.spaces.choices
        if self.spaces.discrete or not choices:
            return values.argmax(-1) if choices else values
        return np.stack([p.argmax(-1) for p in np.split(values, np.cumsum(choices[:-1]), -1)], -1)

    def outputs(
        self, observations: Inputs, masks: Mask | None = None, policies: TaskPolicies | None = None
    ) -> tuple[NDArray[Any], ...]:
        policies = policies or self._playing
        legal = None if masks is None else torch.from_numpy(masks).to(policies.like.device)
        # No parameter requires a gradient here, so autograd records nothing.
        outputs = self.network.run(policies, policies.like.new_tensor(observations), legal)
        return tuple(_finite(part.numpy(force=True)) for part in outputs)

    @cached_property
    def _table(self) -> NDArray[np.float64]:
        states = _one_hot(self.spaces.input_size)
        table = thresholds(*self.outputs(states, None, self.policies))
        return table.reshape(len(table), self.policies.count * len(states))

    def _from_each(self, observations: Inputs, draw: Any) -> NDArray[Any]:
        rows = self.policies.like.new_tensor(observations)
        actions = np.stack([*map(draw, self.network.distributions(self._playing, rows))])
        return _finite(actions.reshape(*observations.shape[:2], -1))


class TrialActor:
    """Plays one lane of each task, and adapts a task's policy after each of its rounds.

    A round is `episodes` episodes. `adapt(policies, episodes, number of the round)` is the step.
    """

    def __init__(
        self,
        network: Network,
        start: TaskPolicies,
        rng: np.random.Generator,
        episodes: int,
        adapt: Callable[[TaskPolicies, Episodes, int], TaskPolicies],
    ) -> None:
        copies = {name: start.per_task(name).clone() for name in start.adapting}
        self.actor = TaskActor(network, replace(start, adapted=copies), rng)
        self._rng, self._episodes, self._adapt = rng, episodes, adapt

    def start(self, tasks: slice, lanes: int) -> None:
        self._step, self._episode, self._round = np.zeros((3, self.actor.policies.count), np.int64)
        self._played: dict[str, NDArray[Any]] = {}  # as in `Episodes`

    def act(self, observations: Inputs, masks: Mask | None) -> NDArray[Any]:
        if masks is not None:
            self._record(masks=masks)
        return self.actor.act(observations, masks)

    def observe(self, step: Step) -> None:
        self._record(observations=step.observation, actions=step.action, rewards=step.reward)
        self._record(alive=np.ones_like(step.done), ends=step.done)
        self._step = np.where(step.done[:, 0], 0, self._step + 1)
        self._episode += step.done[:, 0]
        full = self._episode == self._episodes
        for index in np.unique(self._round[full]).tolist():
            self._end_round(np.flatnonzero(full & (self._round == index)), index)
        self._round += full

    def _record(self, **columns: NDArray[Any]) -> None:
        count, steps = len(self._step), int(self._step.max()) + 1
        for name, values in columns.items():
            kept = self._played.get(name, np.empty((count, 0, self._episodes, *values.shape[2:])))
            if (length := kept.shape[1]) < steps:
                fits("the episodes' observations", 2 * steps * self._episodes * values.size)
                grown = np.full((count, 2 * steps, *kept.shape[2:]), name == "masks", values.dtype)
                grown[:, :length] = kept
                self._played[name] = kept = grown
            kept[np.arange(count), self._step, self._episode] = values[:, 0]

    def _end_round(self, tasks: NDArray[np.intp], index: int) -> None:
        policies, steps = self.actor.policies, self._played["alive"][tasks].any((0, 2)).sum()
        episodes = Episodes(**{name: kept[tasks, :steps] for name, kept in self._played.items()})
        chosen = torch.as_tensor(tasks, dtype=torch.int64, device=policies.like.device)
        adapted = self._adapt(policies[chosen], episodes, index)
        for name, value in policies.adapted.items():
            value[chosen] = adapted.per_task(name)
        for name, kept in self._played.items():
            kept[tasks] = name == "masks"
        self._episode[tasks], self.actor = 0, TaskActor(self.actor.network, policies, self._rng)


class BatchPolicy:
    """The adapted policies of `num_tasks` tasks."""

    def __init__(self, actor: TaskActor) -> None:
        self.actor, self.spaces, self.num_tasks = actor, actor.spaces, actor.policies.count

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
        self.actor.deterministic, legal = deterministic, self._legal(observations, masks)
        return self.spaces.decode(self.actor.act(finite("an observation", inputs), legal))

    def probabilities(self, observations: Any, masks: Any = None) -> NDArray[np.float64]:
        """Each task's action probabilities (tasks, rows, actions) at observations (rows, …)."""
        if not self.spaces.discrete:
            raise TypeError(f"probabilities need Discrete actions, got {self.spaces.actions}")
        inputs = self.spaces.encode(observations)
        if inputs.ndim != 2:
            raise ValueError(f"observations must have one leading axis, got {inputs.shape[:-1]}")
        (log_probs,) = self.actor.outputs(inputs, self._legal(observations, masks))
        return torch.from_numpy(log_probs).double().softmax(-1).numpy()

    def _legal(self, observations: Any, masks: Any) -> Mask | None:
        return self.spaces.mask(observations, {MASK_KEY: masks})


class AdaptedPolicy:
    """The policy adapted to `env`. `masked` says that it gives masks."""

    def __init__(self, batch_of_one: BatchPolicy, masked: bool, env: Any) -> None:
        self._batch = batch_of_one
        self._player = SinglePlayer(batch_of_one.actor, batch_of_one.spaces, masked, env)

    def act(self, observation: Any, deterministic: bool = False, *, info: Any = None) -> Any:
        """An action for the env: sampled, or with `deterministic` the likeliest.

        Where the env's `action_mask` comes in `info`, that is needed too.
        """
        last = observation[-1] if isinstance(observation, tuple) and observation else None
        if isinstance(last, dict) and not isinstance(self._batch.spaces.observations, Tuple):
            raise TypeError("act takes the observation alone, got all that reset or step returned")
        if isinstance(deterministic, dict):  # act(observation, info)
            deterministic, info = False, deterministic
        self._batch.actor.deterministic = deterministic
        return self._player.act(observation, info)

    def probabilities(self, observations: Any, masks: Any = None) -> NDArray[np.float64]:
        """Action probabilities (rows, actions) at observations (rows, …)."""
        return np.squeeze(self._batch.probabilities(observations, masks), 0)


def _finite(array: NDArray[Any]) -> NDArray[Any]:
    if not math.isfinite(array.sum()):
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
    one_hot = _one_hot(size).take(states, axis=0)
    return states if (one_hot == inputs).all() else None


@cache
def _one_hot(size: int) -> Inputs:
    return np.eye(size, dtype=np.float32)
