"""Playing batches in this process, in workers beside it, or on an executor."""

import math
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, TypeVar

from metarl_agents.benchmark.failures import AgentError
from metarl_agents.benchmark.plans import Arrays, Batch, Plan
from metarl_agents.benchmark.progress import ProgressFile
from metarl_agents.executors import MAX_WORKERS, LocalWorkers, WorkerError, map_jobs, pack
from metarl_agents.importing import cause_of
from metarl_agents.rl.envs import EnvSource
from metarl_envs.checks import whole

_MOST_BYTES_SENT = 2**28  # of one agent, which goes along with every group of batches
_PATIENCE = 0.1  # seconds of work before workers that nobody asked for are started
_SWITCH_INTERVAL = 0.0005  # Python's 5 ms would leave a worker idle between its batches

_loaded = threading.local()  # an executor's threads may share a process, but no agent or env


class Job:
    """A plan, and how far it has come. `source` is the env that it plays."""

    def __init__(self, name: str, plan: Plan, portable: bool, source: EnvSource) -> None:
        self.name, self.plan, self.portable, self.source = name, plan, portable, source
        self.waiting = list(plan.batches)
        self.parts: dict[int, Arrays] = {}
        self.error: BaseException | None = None
        self.progress: ProgressFile | None = None

    def resume_from(self, progress: ProgressFile) -> None:
        self.progress, stored = progress, progress.read()
        for batch in self.plan.batches:
            if len(stored.get(batch.first, {}).get("returns", ())) == len(batch.tasks):
                self.parts[batch.first] = stored[batch.first]
        self.waiting = [batch for batch in self.waiting if batch.first not in self.parts]

    @property
    def tasks_done(self) -> int:
        return sum(len(part["returns"]) for part in self.parts.values())

    def keep(self, parts: dict[int, Arrays]) -> None:
        self.parts |= parts
        self.waiting = [batch for batch in self.waiting if batch.first not in parts]
        for first, arrays in parts.items():
            if self.progress is not None:
                with suppress(OSError):  # a full disk must not cost the result itself
                    self.progress.add(first, arrays)

    def fail(self, error: BaseException) -> None:
        if isinstance(error, BrokenExecutor | WorkerError):
            error = AgentError(f"agent {self.name!r}: a worker process died while it played")
        self.error, self.waiting = error, []

    def packed(self, by_value: bool) -> bytes:
        """Its play, and what a user's env must match where that is unpacked."""
        reference = None
        if not self.source.is_native:
            with suppress(Exception):  # playing reports the env's faults
                reference = self.source.reference()
        return pack((self.plan.play, self.source, reference), by_value)


J = TypeVar("J", bound=Job)


class _Unusable(Exception):
    """Another process cannot play a job as this one does."""


def _play(play: Callable[[Batch], Arrays], batches: Sequence[Batch]) -> dict[int, Arrays]:
    return {batch.first: play(batch) for batch in batches}


def _play_packed(packed: bytes, batches: Sequence[Batch]) -> dict[int, Arrays]:
    if getattr(_loaded, "packed", None) != packed:
        try:
            _loaded.play, source, reference = pickle.loads(packed)
            _loaded.fault = reference and reference.fault([source.env])
        except Exception as error:
            _loaded.fault = f"loading it raised {cause_of(error)}"
        _loaded.packed = packed
    if _loaded.fault:
        raise _Unusable(_loaded.fault)
    return _play(_loaded.play, batches)


def _warm_up(packed: bytes) -> None:
    sys.stdout = sys.stderr  # an agent's prints must not end up in the caller's output
    _play_packed(packed, ())


class Workers(ExitStack):
    """`count` processes, of which this is one; or the caller's executor.

    A worker takes batches only once it has loaded an agent, so starting it delays nothing.
    If `optional`, workers take only portable jobs, and what they cannot do is done here.
    """

    def __init__(
        self, count: int, executor: Executor | None = None, optional: bool = False
    ) -> None:
        super().__init__()
        self._others = whole("workers", count, 1, MAX_WORKERS) - 1
        if executor is not None and self._others and not optional:
            raise ValueError("give workers or an executor (--scheduler), not both")
        self._executor, self._optional = executor, optional and executor is None
        self._plays_too = executor is None

    def run(self, jobs: Sequence[J], tick: Callable[[], object]) -> Iterator[J]:
        """Yield each job when it is done or has failed. `tick` is called as they advance."""
        here: dict[tuple[J, int], Any] = {}
        sent: dict[tuple[J, int], Any] = {}
        for job in jobs:
            packed, waiting = self._packed(job), job.waiting
            groups = max(_MOST_BYTES_SENT // len(packed or b" "), 4 * self._others, 1)
            for at in range(0, len(waiting), size := math.ceil(len(waiting) / groups) or 1):
                here[job, at] = partial(_play, job.plan.play, waiting[at : at + size])
                if packed:
                    sent[job, at] = partial(_play_packed, packed, waiting[at : at + size])
            if not waiting:
                yield job
        if self._plays_too:  # from the other end, so that few jobs are set up in two processes
            sent = dict(reversed(sent.items()))
        mine = here if self._plays_too else None
        with closing(map_jobs(sent, self._executor, mine, lambda key: not key[0].error)) as ended:
            for key, future in ended:
                job = key[0]
                try:
                    error = future.exception()
                    if isinstance(error, _Unusable) and not self._optional:
                        warnings.warn(f"{job.name} plays here; in a worker, {error}", stacklevel=2)
                    again = isinstance(error, _Unusable) or (error and self._optional)
                    job.keep(here[key]() if again and key in sent else future.result())
                except Exception as error:
                    job.fail(error)
                tick()
                if not job.waiting:
                    yield job

    def _packed(self, job: Job) -> bytes | None:
        """Before any play, which may change the agent and its envs. Starts the workers."""
        fewest = 2 if self._plays_too and not self._optional else 1
        alone = (self._plays_too and not self._others) or (self._optional and not job.portable)
        if alone or len(job.waiting) < fewest:
            return None
        try:
            packed = job.packed(by_value=type(self._executor) is not ThreadPoolExecutor)
        except Exception as error:
            if not self._optional:
                job.fail(
                    TypeError(
                        f"{job.name} or the suite's env cannot be sent to another process"
                        f" ({cause_of(error)}); make what cannot be pickled inside the agent's"
                        " constructor or the env's function, or use one worker"
                    )
                )
            return None
        if self._executor is None:
            self.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_INTERVAL)
            warm_up, delay = partial(_warm_up, packed), _PATIENCE * self._optional
            self._executor = self.enter_context(LocalWorkers(self._others, warm_up, delay))
        return packed
