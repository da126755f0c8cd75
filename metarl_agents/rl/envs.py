"""What a user gave as the env, an object or a function, as lanes that any agent can play."""

import operator
import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import AutoresetMode

import metarl_envs
from metarl_agents.executors import MAX_WORKERS
from metarl_agents.rl import running, tasks
from metarl_agents.rl.checking import Reference
from metarl_agents.rl.copies import Copies, rebuilt_layers
from metarl_agents.rl.pool import LanesOf, LocalEnvs, Pool, PooledLanes
from metarl_agents.rl.registration import Registration
from metarl_envs.checks import whole

DEFAULT_LANES = 64
MAX_ENVS = 2**14
_TESTED_TASKS = 16

_LENDER: ContextVar["EnvSource | None"] = ContextVar("lender", default=None)


class EnvSource:
    """A Gymnasium or PettingZoo env as it stands, or a function of no arguments that makes one.

    At most `lanes` envs are played at once. Those of a function run in `workers` processes.
    Several are used only if they play a task as the first does; `why_alone` says what was found.
    """

    arguments: Mapping[str, Any] = {}
    """Those that a command gave to the env's id or function. A foreign env need not tell them."""

    def __init__(self, given: Any, lanes: int | None = None, workers: int = 1) -> None:
        self.lanes = DEFAULT_LANES if lanes is None else whole("lanes", lanes, 1, MAX_ENVS)
        self.workers = whole("workers", workers, 1, MAX_WORKERS)
        self.steps = 0
        """Env steps played so far."""
        made = isinstance(given, type) or (callable(given) and not hasattr(given, "step"))
        self.make: Callable[[], Any] | None = given if made else None
        self.env: Any = given() if made else given
        """The object itself, or the first env that the function made."""
        if not (hasattr(self.env, "step") and hasattr(self.env, "reset")):
            what = "the function that makes the env returned" if made else "got"
            raise TypeError(f"an env, or a function that makes one, is needed; {what} {self.env!r}")
        if self.workers > 1 and not made:
            raise ValueError(
                f"workers={workers} needs a function that makes the env, since one env object "
                "cannot be in several processes"
            )
        self._begin()

    def _begin(self) -> None:
        self._native: tuple[Any, list[Any], Any] = (1, AutoresetMode.SAME_STEP), [None], None
        self._pool = Pool(self.make, self.env, self.workers) if self.make else Copies(self.env)
        self._tasks: list[Any] = []  # for the check: drawing its own could move the user's stream
        self.why_alone, self._fresh = "", True

    @classmethod
    def of(cls, given: Any) -> "EnvSource":
        """`given` if it is a source, the source that has lent it, or else a new one."""
        if (lender := _LENDER.get()) is not None and given is lender.env:
            return lender
        return given if isinstance(given, EnvSource) else cls(given)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Inside, rollouts that are built on `env` use this source's lanes and count of steps."""
        token = _LENDER.set(self)
        try:
            yield
        finally:
            _LENDER.reset(token)

    def native(self, count: int, autoreset_mode: AutoresetMode = AutoresetMode.SAME_STEP) -> Any:
        """The vector env of an untouched env of `metarl_envs`; otherwise None.

        The last one is kept until an attribute of the env is assigned.
        """
        attributes = [value for name, value in vars(self.env).items() if not name.startswith("_")]
        size, seen, envs = self._native
        unchanged = len(seen) == len(attributes) and all(map(operator.is_, seen, attributes))
        if not (unchanged and size == (count, autoreset_mode)):
            envs = metarl_envs.native_vector(self.env, count, autoreset_mode)
            self._native = (count, autoreset_mode), attributes, envs
        return envs

    @property
    def is_native(self) -> bool:
        return self.native(*self._native[0]) is not None

    def sample_tasks(
        self, count: int, rng: np.random.Generator, split: str = "train", apart: bool = True
    ) -> Sequence[Any]:
        if self.is_native:
            seed = int(rng.integers(2**31))
            return self.env.sample_tasks(count, seed=seed, split=split)  # type: ignore[no-any-return]
        sampled = tasks.sample_tasks(self.env, count, rng, split, apart)
        self._tasks = list(sampled[:_TESTED_TASKS]) if tasks.has_tasks(self.env) else []
        return sampled

    def repeats_its_env(self) -> bool:
        """Whether the function gives one and the same env, as `lambda: env` does. Plays nothing."""
        try:
            self._pool.local.take(min(self.lanes, 2))
        except ValueError:
            return True
        return False

    def second(self) -> Any:
        """Another env of the function, unplayed and kept as a lane; None once any was used."""
        fresh, self._fresh = self._fresh and self.make is not None and self.lanes > 1, False
        return self._pool.local.take(2)[1] if fresh else None

    def reference(self) -> Reference:
        """What an env made from this source in another process has to match."""
        return Reference(self.env, self._tasks, shared=True, reseed=True)

    def envs(self, count: int, played: Sequence[Any] | None = None) -> list[Any]:
        """From 1 to `count` envs in this process, which behave as the given one, independently.

        `played` are the tasks that they are to play, if those were not the last sampled.
        """
        count = self._width(count, played)
        return [self.env] if count == 1 else self._pool.local.take(count)

    @contextmanager
    def opened(
        self, lanes_of: LanesOf, count: int, played: Sequence[Any] | None = None
    ) -> Iterator[tuple[PooledLanes, int]]:
        """Lanes to play `count` trials on, and how many of those they take at a time."""
        count = self._width(count, played)
        local = LocalEnvs(object, [self.env]) if count == 1 else self._pool.local
        lanes = PooledLanes(lanes_of, self.env, local, self._pool.workers)
        lent = count == 1 and self.make is None and played is not None
        try:
            with tasks.task_kept(self.env) if lent else nullcontext():
                yield lanes, count
            lanes.merge()
            if isinstance(self._pool, Pool):
                self._pool.pause()
        except BaseException:
            if self._pool.workers:  # an answer left in a pipe would pass for that of the next call
                self.close()
            raise

    def _candidates(self, played: Sequence[Any] | None) -> list[Any]:
        given = () if played is None else islice(played, _TESTED_TASKS)
        return [*given, *self._tasks] if tasks.has_tasks(self.env) else []

    def _width(self, count: int, played: Sequence[Any] | None) -> int:
        self._fresh = False
        if (count := min(count, self.lanes)) == 1 or self.why_alone:
            return 1
        self.why_alone = self._pool.fault(count, self._candidates(played))
        if not self.why_alone:
            return min(count, self._pool.most)
        self.close()
        warnings.warn(
            f"{self.env} is played as one env, an episode at a time, because {self.why_alone}."
            + (" A function that makes the env may be quicker." if self.make is None else ""),
            stacklevel=2,
        )
        return 1

    def state_dict(self) -> running.State:
        """The env's running statistics."""
        return running.read(self.env)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        running.write(self.env, state)

    def close(self) -> None:
        """End the workers and close the envs made for lanes. They come back when needed."""
        self._pool.close()

    def __getstate__(self) -> dict[str, Any]:
        state = {key: vars(self)[key] for key in ("lanes", "workers", "steps", "make")}
        if self.make is not None:
            kept = Registration.of(self.env), self.state_dict()
            return state | {"make": cloudpickle.dumps(self.make), "kept": kept}
        attributes = [_picklable(vars(layer)) for layer in rebuilt_layers(self.env)]
        return state | {"kept": (self.env, attributes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        first, second = state.pop("kept")
        vars(self).update(state)
        if state["make"] is None:
            self.env = first
            for layer, attributes in zip(rebuilt_layers(self.env), second, strict=True):
                vars(layer).update(attributes)
        else:
            first.repeat()
            self.make = cloudpickle.loads(state["make"])
            self.env = self.make()
            self.load_state_dict(second)
        self._begin()


def _picklable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The others, such as a window, are left to the env's constructor."""
    found = {}
    for name, value in attributes.items():
        with suppress(TypeError, pickle.PicklingError):
            cloudpickle.dumps(value)
            found[name] = value
    return found
