"""The envs on which a suite's tasks are played, and what they state about those tasks."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium.wrappers import NormalizeReward, OrderEnforcing, PassiveEnvChecker

from metarl_agents import identity
from metarl_agents.benchmark.checked_env import CheckedEnv
from metarl_agents.benchmark.failures import env_at_fault
from metarl_agents.benchmark.lanes import SuiteLanes
from metarl_agents.benchmark.meters import RETURN
from metarl_agents.benchmark.plans import Batch, Request
from metarl_agents.interface import Spec
from metarl_agents.rl import running, tasks
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.seeding import seeded
from metarl_envs.adapters.task_api import TaskAPI

_BATCH_ENTRIES = 2**22  # large tasks come in smaller batches
_LEAST_BATCHES = 32  # of a user's env, so that workers share them and a kill loses few


class SuiteEnvs:
    """One of our envs, untouched, plays on its vector env; any other on its source's envs.

    The "task" of an env that has none is the seed of its first episode.
    """

    def __init__(
        self,
        source: EnvSource,
        metric: str = RETURN,
        reduce: str = "max",
        statistics: Mapping[str, Any] | None = None,
    ) -> None:
        self.source, self._metric, self._reduce = source, metric, reduce
        self.native = source.is_native and metric == RETURN
        env, saved = source.env, statistics or {}
        self._has_tasks = tasks.has_tasks(env)
        tasks.check_keeps_task(env)
        if metric == RETURN and any(isinstance(x, NormalizeReward) for x in running.layers(env)):
            raise ValueError(
                "NormalizeReward scales each agent's rewards by another number, so their scores"
                " cannot be compared; leave it out of the suite's env"
            )
        self._statistics = {key: saved.get(key, own) for key, own in running.read(env).items()}

    def stated(self, name: str, *arguments: Any) -> Any:
        """What the env's method of this name gives, such as `optimal_values`; otherwise None.

        A wrapper, or a subclass of our env, may have changed what the inner method speaks of.
        """
        env = self.source.env
        while type(env) in (OrderEnforcing, PassiveEnvChecker):
            env = env.env
        if self._metric != RETURN or (isinstance(env, TaskAPI) and not self.native):
            return None
        method = getattr(env, name, None)
        return method(*arguments) if callable(method) else None

    def spec(self, suite: str, episodes: int, num_tasks: int | None, distribution: Any) -> Spec:
        env = self.source.env
        spaces = copy.deepcopy((env.observation_space, env.action_space))
        return Spec(*spaces, tasks.horizon_of(env), episodes, num_tasks, suite, distribution)

    def has_mean_rewards(self, given: Any) -> bool:
        """Whether the env can tell a step's reward without its noise."""
        env = self.source.env
        step = (np.zeros((1, *s.shape), s.dtype) for s in (env.observation_space, env.action_space))
        return self.native and env.mean_rewards(given[:1], *step) is not None

    def batch_size(
        self, given: Sequence[Any], most: int, per_task: int, suite_size: int, at_once: bool = True
    ) -> int:
        """The tasks in a batch: `most`, unless they are large or need `per_task` envs each."""
        if self.native:
            entries = sum(array[0].size for array in given.arrays.values())  # type: ignore[attr-defined]
            return max(1, min(most, _BATCH_ENTRIES // entries))
        if not at_once:
            return most
        wanted = min(math.ceil(suite_size / _LEAST_BATCHES), self.source.lanes // per_task)
        available = len(self.source.envs(max(1, wanted) * per_task))
        if available < per_task:
            raise ValueError(
                f"this agent plays {per_task} episodes of a task side by side, but there can be"
                f" only {available} of the suite's env: {self.source.why_alone or 'see its lanes'};"
                f" give the suite a function that makes independent envs, and lanes={per_task}"
            )
        return available // per_task

    @contextmanager
    def lanes(
        self, batch: Batch, per_task: int, request: Request, *keys: str | int
    ) -> Iterator[SuiteLanes]:
        """`keys` name the request's stream for the generators that a reset does not seed."""
        recorded = request.count if request.record else 0
        if self.native:
            (envs := self.source.native(len(batch.tasks) * per_task)).set_tasks(batch.tasks)
            yield SuiteLanes(envs, batch, recorded)
        else:
            dealt = [task for task in batch.tasks for _ in range(per_task)]
            with self._in_play(), self._checked(dealt, request.stream(*keys)) as envs:
                yield SuiteLanes(envs, batch, recorded)

    def one_by_one(self, batch: Batch, request: Request, episodes: int) -> Iterator[Any]:
        """An env that is on each task in turn. Close it if it is not run to its end."""
        if self.native:
            env = self.source.env
            # One stream of noise runs through all the tasks, whichever batches are played here.
            env.seek_noise(request.seed_for("noise"), batch.first * episodes * env.horizon)
            with ExitStack() as stack:
                if self.source.make is None:
                    stack.enter_context(tasks.borrowed(env))
                for _ in env.each_task(batch.tasks):
                    yield env
            return
        with self._in_play():
            for index, task in enumerate(batch.tasks, batch.first):
                with self._checked([task], request.stream("env", index)) as (env,):
                    env.seed = request.seed_for("noise", index) if self._has_tasks else task
                    yield env

    def _in_play(self) -> Any:
        """What play changes in the user's own object does not make it another env."""
        return identity.in_play(() if self.source.make else running.layers(self.source.env))

    @contextmanager
    def _checked(self, dealt: list[Any], rng: np.random.Generator) -> Iterator[list[CheckedEnv]]:
        """An env on each task. The user's own object gets its task and its statistics back."""
        with ExitStack() as stack:
            with env_at_fault():
                envs = self.source.envs(len(dealt), dealt)
                if len(envs) < len(dealt):
                    raise ValueError(f"{self.source.why_alone}; give the suite lanes=1")
                stack.enter_context(seeded(envs, rng))
                for env, task in zip(envs, dealt, strict=True):
                    given = self.source.make is None and env is self.source.env
                    set_task = stack.enter_context(tasks.borrowed(env)) if given else tasks.set_task
                    stack.enter_context(running.kept(env))
                    running.write(env, self._statistics)
                    set_task(env, tasks.own_copy(task))
            seeds = [None] * len(envs) if self._has_tasks else dealt
            yield [
                CheckedEnv(env, self._metric, self._reduce, seed)
                for env, seed in zip(envs, seeds, strict=True)
            ]
