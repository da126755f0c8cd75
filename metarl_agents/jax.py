"""JAX policies in the forms that `evaluate` scores.

A policy is written for one lane, and its memory is any tree of arrays, or None.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from metarl_agents.interface import Spec, Step
from metarl_envs.arrays import Array
from metarl_envs.extras import require_extra
from metarl_envs.wrappers.trial_view import TrialView

jax: Any = require_extra("jax", "jax")

Policy = Callable[[Any, Any, Array, Array], tuple[Array, Any]]


def _repeated(memory: Any, count: int) -> Any:
    return jax.tree.map(lambda part: np.broadcast_to(part, (count, *np.shape(part))), memory)


class JaxAgent:
    """`policy(params, memory, observation, key) -> (action, memory)`, on a suite of tasks.

    It sees what `env`, the env of its training, showed it. Its memory starts as `memory`, and lasts
    for all the episodes on a task if `env` has trials, and else for one episode.
    """

    def __init__(self, policy: Policy, params: Any, env: Any, memory: Any = None) -> None:
        self.policy = policy
        self.params, self.memory = jax.device_get((params, memory))
        self.in_trials = getattr(env, "episodes", None) is not None
        self.time_feature = env.numpy_env.time_feature
        self.spaces = env.numpy_env.observation_space, env.numpy_env.action_space
        self.compiled = jax.jit(jax.vmap(policy, (None, 0, 0, 0)))

    def player(self, spec: Spec, rng: np.random.Generator) -> "_Player":
        seen, actions = self.spaces
        shape = (seen.shape[0] - 1,) if self.time_feature else seen.shape
        if spec.observation_space.shape not in (shape, seen.shape) or spec.action_space != actions:
            raise ValueError(
                f"the policy's env has {seen} and {actions}, but the suite's has "
                f"{spec.observation_space} and {spec.action_space}"
            )
        return _Player(self, spec, jax.random.key(rng.integers(2**31)))


class _Player:
    def __init__(self, agent: JaxAgent, spec: Spec, key: Array) -> None:
        self._agent, self._key, self._horizon = agent, key, spec.horizon
        tasks = spec.num_tasks or 1
        self._adds_time = spec.observation_space.shape != agent.spaces[0].shape
        self._view = TrialView(*agent.spaces, tasks) if agent.in_trials else None
        self._memory = _repeated(agent.memory, tasks)
        self._elapsed = np.zeros(tasks)
        self._previous: Any = None

    def act(self, observation: Any) -> Any:
        agent, rows = self._agent, observation
        if self._adds_time:
            rows = np.column_stack([rows, self._elapsed / self._horizon]).astype(np.float32)
        if self._view is not None:
            before = self._previous
            rows = self._view.first(rows) if before is None else self._view.after(rows, *before)
        keys = jax.random.split(self._key, len(rows) + 1)
        actions, self._memory = agent.compiled(agent.params, self._memory, rows, keys[1:])
        self._key = keys[0]
        return np.array(actions)

    def observe(self, step: Step) -> None:
        done = np.array(step.done, np.bool_)
        self._previous = np.array(step.action), np.array(step.reward), done
        self._elapsed = (self._elapsed + 1) * ~done
        if self._view is None and done.any():
            forget = jax.vmap(jax.numpy.where, (0, None, 0))
            self._memory = jax.tree.map(
                lambda first, now: forget(done, first, now), self._agent.memory, self._memory
            )


@dataclass(frozen=True)
class _Rows:
    """A tree of arrays that is indexed as one array, as a `Strategy`'s memory must be."""

    tree: Any

    def __getitem__(self, index: Any) -> "_Rows":
        return _Rows(jax.tree.map(lambda part: part[index], self.tree))


class JaxTeam:
    """`policy(params, memory, observation, agent) -> (action, memory)`, for each agent of a game.

    `agent` is its index, a Python int. The policy draws nothing, so small games score it exactly.
    """

    def __init__(self, policy: Policy, params: Any, memory: Any = None) -> None:
        self.policy = policy
        self.params, self.memory = jax.device_get((params, memory))

    def team(self) -> "JaxTeam":
        return self

    def start(self, agent: int) -> _Rows:
        return _Rows(_repeated(self.memory, 1))

    def respond(self, agent: int, memory: _Rows, observations: Array) -> tuple[Array, _Rows]:
        count = len(observations)
        padded = np.arange(1 << (count - 1).bit_length()) % count  # each new size is compiled
        rows = memory[padded].tree, observations[padded]
        actions, after = jax.device_get(_respond(self.policy, agent, self.params, *rows))
        return actions[:count], _Rows(after)[:count]


def _for_rows(policy: Policy, agent: int, params: Any, memory: Any, observations: Array) -> Any:
    return jax.vmap(lambda state, seen: policy(params, state, seen, agent))(memory, observations)


_respond = jax.jit(_for_rows, static_argnums=(0, 1))
