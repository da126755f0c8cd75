"""A task distribution as a gymnax env, whose params are a task."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax.dtypes import canonicalize_dtype

from metarl_envs.adapters.task_env import TaskEnv
from metarl_envs.arrays import Array
from metarl_envs.checks import one_of
from metarl_envs.families.distributions import DISTRIBUTIONS
from metarl_envs.families.protocol import ask
from metarl_envs.jax.generator import KeyGenerator
from metarl_envs.jax.tracing import as_types, checked_action, locating_faults, state_types
from metarl_envs.tasks.records import Tasks
from metarl_envs.tasks.validation import TasksLike, refuse_where


class TaskParams(struct.PyTreeNode):
    """One task or, with a leading axis, many. Its arrays read as attributes."""

    arrays: dict[str, Array]
    max_steps_in_episode: int = struct.field(pytree_node=False)

    def __getattr__(self, name: str) -> Array:
        if name not in vars(self).get("arrays", ()):
            raise AttributeError(f"these tasks have no {name!r}")
        return self.arrays[name]

    def __getitem__(self, index: Any) -> "TaskParams":
        arrays = {name: array[index] for name, array in self.arrays.items()}
        return TaskParams(arrays, self.max_steps_in_episode)

    __iter__ = None  # JAX clamps an index, so iterating by index would never end


class TaskState(struct.PyTreeNode):
    time: Array
    lane: Array
    """The rules' own state, as a batch of one."""


class _TracedTasks(Tasks):
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        vars(self).update(arrays)


def gymnax_space(space: Any) -> Any:
    """Any space of arrays but a `Discrete` from 0 becomes a `Box`, since gymnax has no others."""
    if isinstance(space, gym.spaces.Discrete) and not space.start:
        return spaces.Discrete(int(space.n))
    if isinstance(space, gym.spaces.Box):
        return spaces.Box(space.low, space.high, space.shape, canonicalize_dtype(space.dtype))
    if isinstance(space, gym.spaces.MultiBinary):
        return _IntegerBox(0, 1, space.shape, jnp.int32)
    sizes = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
    return _IntegerBox(space.start, space.start + sizes - 1, space.shape, jnp.int32)


class _IntegerBox(spaces.Box):
    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, self.shape, self.low, self.high + 1)


class JaxTaskEnv(environment.Environment):
    """`numpy_env` is the Gymnasium env, which draws the tasks and has their exact values."""

    def __init__(self, env_id: str, **arguments: Any) -> None:
        if ".families.mujoco" in DISTRIBUTIONS[one_of("id", env_id, DISTRIBUTIONS)].__module__:
            raise ValueError(f"{env_id} has no JAX form: MuJoCo's simulator steps it")
        self.numpy_env = source = TaskEnv(env_id, **arguments)
        self._dynamics = source.dynamics
        self._observations = gymnax_space(source.observation_space)
        self._actions = gymnax_space(source.action_space)
        self._default_params = params = self.read_tasks(source.task)[0]
        key = jax.random.key(0)
        action = jnp.zeros(self._actions.shape, self._actions.dtype)
        with locating_faults(env_id):
            self._types = state_types(
                lambda key: self._start(key, params),
                lambda key, lane: self._step(key, lane, action, params)[0],
            )
            jax.eval_shape(self.reset_env, key, params)

    @property
    def name(self) -> str:
        return self.numpy_env.env_id

    @property
    def default_params(self) -> TaskParams:
        return self._default_params

    @property
    def num_actions(self) -> int:
        return self.numpy_env.num_actions or int(np.prod(self._actions.shape))

    def observation_space(self, params: TaskParams | None = None) -> Any:
        return self._observations

    def action_space(self, params: TaskParams | None = None) -> Any:
        return self._actions

    def sample_tasks(
        self, num_tasks: int, seed: int | None = None, split: str = "train"
    ) -> TaskParams:
        """The Gymnasium env's tasks, as params with a leading axis. NumPy draws them."""
        return self.read_tasks(self.numpy_env.sample_tasks(num_tasks, seed, split))

    def read_tasks(self, given: TasksLike) -> TaskParams:
        """The same, from any form of task or tasks that the Gymnasium env takes."""
        tasks = self.numpy_env.read_tasks(given)
        largest = jnp.finfo(canonicalize_dtype(float)).max
        for name, array in tasks.arrays.items():
            refuse_where(abs(array) > largest, name, array, "is {}, too large for JAX's floats")
        arrays = {**tasks.arrays, **(ask(self._dynamics, "precomputed", tasks) or {})}
        return TaskParams(jax.device_put(arrays), self.numpy_env.horizon)

    def _tables(self, params: TaskParams) -> tuple[Any, Array]:
        """What the rules get for a batch of one lane, and that lane's task."""
        for name, shape in self._dynamics.task_shapes.items():
            if (given := np.shape(params.arrays.get(name, ()))) != tuple(shape):
                raise ValueError(
                    f"params must be one task, whose {name} has shape {shape}, got {given}; "
                    "pick one with tasks[i], or use jax.vmap"
                )
        tasks = _TracedTasks({name: jnp.asarray(x)[None] for name, x in params.arrays.items()})
        return getattr(self._dynamics, "tables", lambda same: same)(tasks), jnp.zeros(1, int)

    def _start(self, key: Array, params: TaskParams) -> Array:
        rng: Any = KeyGenerator(key)
        return jnp.atleast_1d(self._dynamics.start(*self._tables(params), rng))

    def _step(self, key: Array, lane: Array, action: Array, params: TaskParams) -> Any:
        rng = KeyGenerator(key)
        noise = ask(self._dynamics, "draw", rng, (1,)) or rng
        return self._dynamics.step(*self._tables(params), lane, action[None], noise)

    def reset_env(self, key: Array, params: TaskParams) -> tuple[Array, TaskState]:
        state = TaskState(jnp.zeros((), int), as_types(self._start(key, params), self._types))
        return self.get_obs(state), state

    def step_env(self, key: Array, state: TaskState, action: Array, params: TaskParams) -> Any:
        """Compiled code cannot raise, so a discrete action out of range is paid NaN."""
        discrete = not isinstance(self.numpy_env.action_space, gym.spaces.Box)
        action = checked_action(action, self._actions.shape, discrete, "the action")
        lane, reward, ended = self._step(key, state.lane, action, params)
        state = TaskState(state.time + 1, as_types(lane, self._types))
        reward = jnp.asarray(reward, float).reshape(())
        if discrete:
            reward = jnp.where(self._actions.contains(action), reward, jnp.nan)
        terminated = jnp.asarray(ended, bool).reshape(()) | (state.time >= self.numpy_env.horizon)
        observation, state = self._apply_transition_gradient_policy(self.get_obs(state), state)
        return observation, state, reward, terminated, {}

    def get_obs(self, state: TaskState, params: Any = None, key: Array = None) -> Array:
        seen = jnp.asarray(self._dynamics.observe(state.lane), self._observations.dtype)[0]
        if self.numpy_env.time_feature:
            return jnp.append(seen, state.time / self.numpy_env.horizon).astype(jnp.float32)
        return seen

    def is_truncated(self, state: TaskState, params: TaskParams) -> Array:
        """The horizon terminates, so only a limit below it truncates."""
        limit = params.max_steps_in_episode
        return (state.time >= limit) & (limit < self.numpy_env.horizon)
