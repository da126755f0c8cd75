"""What a user gave as the env, an object or a function, as lanes that any agent can play."""

import operator
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

import metarl_envs
from metarl_agents.rl import running, tasks
from metarl_agents.rl.contents import rebuilt_layers
from metarl_agents.rl.copies import Copies
from metarl_agents.rl.lanes import Frame, Lanes, LanesOf, Trial
from metarl_agents.rl.pool import Pool
from metarl_agents.rl.tasks import set_task
from metarl_envs.checks import whole

__all__ = ["DEFAULT_LANES", "EnvSource", "set_task"]

DEFAULT_LANES = 64
MAX_ENVS = 2**14
MAX_WORKERS = 1024

_LENDER: ContextVar["EnvSource | None"] = ContextVar("lender", default=None)


class EnvSource:
    """A Gymnasium or PettingZoo env as it stands, or a function of no arguments that makes one.

    At most `lanes` envs are played at once. Those of a function run in `workers` processes.
    """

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
        self._twin: tuple[Any, list[Any], Any] = (1, AutoresetMode.SAME_STEP), [None], None
        self._copies = Copies(self.env)
        self._pool = None if self.make is None else Pool(self.make, self.env, self.workers)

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
        """The batched twin of an untouched env of `metarl_envs`; otherwise None.

        The last one is kept until an attribute of the env is assigned.
        """
        attributes = [value for name, value in vars(self.env).items() if not name.startswith("_")]
        size, seen, twin = self._twin
        unchanged = len(seen) == len(attributes) and all(map(operator.is_, seen, attributes))
        if not (unchanged and size == (count, autoreset_mode)):
            twin = metarl_envs.native_vector(self.env, count, autoreset_mode)
            self._twin = (count, autoreset_mode), attributes, twin
        return twin

    @property
    def is_native(self) -> bool:
        return self.native(*self._twin[0]) is not None

    def sample_tasks(
        self, count: int, rng: np.random.Generator, split: str = "train"
    ) -> Sequence[Any]:
        sampled = tasks.sample_tasks(self.env, count, rng, split)
        self._copies.offer(sampled)
        return sampled

    def envs(self, count: int) -> list[Any]:
        """From 1 to `count` envs in this process, which behave as the given one, independently."""
        count = min(count, self.lanes)
        return self._copies.take(count) if self._pool is None else self._pool.local.take(count)

    @contextmanager
    def opened(
        self, lanes_of: LanesOf, count: int, played: Sequence[Any] | None = None
    ) -> Iterator[tuple[Lanes, int]]:
        """Lanes to play `count` trials on, and how many of those they take at a time.

        `played` are the trials' tasks, if they have any.
        """
        if self._pool is not None:
            yield _Pooled(self._pool, lanes_of), min(count, self.lanes)
            return
        self._copies.offer(() if played is None else played)
        envs = self.envs(count)
        with (
            tasks.task_kept(self.env)
            if played is not None and envs[0] is self.env
            else nullcontext()
        ):
            yield _Local(envs, lanes_of), len(envs)

    def state_dict(self) -> running.State:
        """The env's running statistics."""
        return running.read(self.env)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        running.write(self.env, state)

    def close(self) -> None:
        """End the workers and close the envs made for lanes. They come back when needed."""
        if self._pool is not None:
            self._pool.close()

    def __getstate__(self) -> dict[str, Any]:
        state = {key: vars(self)[key] for key in ("lanes", "workers", "steps")}
        if self.make is not None:
            return state | {"make": cloudpickle.dumps(self.make), "kept": self.state_dict()}
        kept = [_picklable(vars(layer)) for layer in rebuilt_layers(self.env)]
        return state | {"make": None, "kept": (self.env, kept)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kept = state.pop("kept")
        vars(self).update(state)
        if state["make"] is None:
            self.env, attributes = kept
            for layer, own in zip(rebuilt_layers(self.env), attributes, strict=True):
                vars(layer).update(own)
        else:
            self.make = cloudpickle.loads(state["make"])
            self.env = self.make()
            self.load_state_dict(kept)
        self._begin()


def _picklable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The others, such as a window, are left to the env's constructor."""
    found = {}
    for name, value in attributes.items():
        with suppress(TypeError, pickle.PicklingError):
            cloudpickle.dumps(value)
            found[name] = value
    return found


class _Local:
    def __init__(self, envs: Sequence[Any], lanes_of: LanesOf) -> None:
        self._envs, self._lanes_of = envs, lanes_of

    def reset(self, trials: Sequence[Trial]) -> Frame:
        self._lanes = self._lanes_of(self._envs[: len(trials)])
        return self._lanes.reset(trials)

    def step(self, actions: NDArray[Any]) -> Frame:
        return self._lanes.step(actions)


class _Pooled:
    def __init__(self, pool: Pool, lanes_of: LanesOf) -> None:
        self._pool, self._lanes_of = pool, lanes_of

    def reset(self, trials: Sequence[Trial]) -> Frame:
        return self._pool.reset(self._lanes_of, trials)

    def step(self, actions: NDArray[Any]) -> Frame:
        return self._pool.step(actions)
