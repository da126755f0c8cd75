"""Several episodes on one task as one episode of a gymnax env, with a new task for each trial."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

from metarl_envs.arrays import Array, one_hot
from metarl_envs.checks import whole
from metarl_envs.families.checking import task_entries
from metarl_envs.jax.generator import KeyGenerator
from metarl_envs.jax.tasks import JaxTaskEnv, TaskParams, TaskState, gymnax_space
from metarl_envs.wrappers.trial_view import TrialView

_POOL_TASKS, _POOL_ENTRIES = 2**16, 2**22


class TrialState(struct.PyTreeNode):
    task: Array
    """Its index in the params."""
    episodes_done: Array
    env_state: TaskState


def _columns(space: Any, value: Array) -> Array:
    return one_hot(value, space.n) if isinstance(space, spaces.Discrete) else value.ravel()


class Trials(environment.Environment):
    """Its params are a pool of tasks, from which each trial draws one; or one task, to keep.

    An observation is the env's, the previous action and reward, and whether an episode just ended.
    """

    def __init__(self, env: JaxTaskEnv, episodes: int) -> None:
        if not isinstance(env, JaxTaskEnv):
            raise TypeError(f"Trials wraps a bare env from make, got {env!r}; put wrappers outside")
        self.env, self.numpy_env, self.episodes = env, env.numpy_env, whole("episodes", episodes, 1)
        self.sample_tasks, self.read_tasks = env.sample_tasks, env.read_tasks
        self.action_space, source = env.action_space, env.numpy_env
        self._space = gymnax_space(TrialView(source.observation_space, source.action_space).space)
        count = min(_POOL_TASKS, max(2, _POOL_ENTRIES // task_entries(source.dynamics)))
        self._default_params = env.sample_tasks(count, seed=source.task_seed)

    @property
    def default_params(self) -> TaskParams:
        return self._default_params

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    def observation_space(self, params: TaskParams | None = None) -> Any:
        return self._space

    def _pool(self, params: TaskParams) -> tuple[TaskParams, int]:
        name, shape = next(iter(self.numpy_env.dynamics.task_shapes.items()))
        pool = params[None] if params.arrays[name].ndim == len(shape) else params
        return pool, len(pool.arrays[name])

    def reset_env(self, key: Array, params: TaskParams) -> tuple[Array, TrialState]:
        rng, (pool, count) = KeyGenerator(key), self._pool(params)
        task = rng.integers(count)
        observation, state = self.env.reset_env(rng.next_key(), pool[task])
        seen = _columns(self.env.observation_space(), observation)
        row = jnp.zeros(self._space.shape, jnp.float32).at[: len(seen)].set(seen)
        return row, TrialState(task, jnp.zeros((), int), state)

    def step_env(self, key: Array, state: TrialState, action: Array, params: TaskParams) -> Any:
        task = self._pool(params)[0][state.task]
        *stepped, reward, ended, _ = self.env.step_env(key, state.env_state, action, task)
        ended |= self.env.is_truncated(stepped[1], task)
        over = state.episodes_done + ended == self.episodes
        # Unlike the split in `env.step`, this key costs nothing where starts are not random.
        restarted = list(self.env.reset_env(jax.random.fold_in(key, 2**30), task))
        seen, env_state = jax.tree.map(partial(jnp.where, ended & ~over), restarted, stepped)
        state = TrialState(state.task, state.episodes_done + ended, env_state)
        actions = self.action_space()
        taken = jnp.asarray(action).reshape(actions.shape)
        if isinstance(actions, spaces.Box):
            taken = taken.clip(actions.low, actions.high)
        parts = _columns(self.env.observation_space(), seen), _columns(actions, taken)
        return jnp.hstack([*parts, reward, ended], dtype=jnp.float32), state, reward, over, {}

    def is_truncated(self, state: TrialState, params: TaskParams) -> Array:
        return jnp.array(False)
