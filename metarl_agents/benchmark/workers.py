"""Playing batches in this process, in helper processes beside it, or on an executor."""

import math
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, closing, redirect_stdout, suppress
from functools import partial
from typing import Any, Self, TypeVar

import cloudpickle

from metarl_agents.benchmark.failures import AgentError, cause_of
from metarl_agents.benchmark.plans import Arrays, Batch, Plan
from metarl_agents.benchmark.progress import ProgressFile
from metarl_agents.executors import local_worker, pack, run_on
from metarl_agents.rl.envs import MAX_WORKERS
from metarl_envs.checks import whole

_MOST_BYTES_SENT = 2**28  # to an executor, which is sent the agent with every call
_PATIENCE = 0.1  # seconds of work before helpers that nobody asked for are started
_SWITCH_INTERVAL = 0.0005  # Python's 5 ms would leave a helper idle between its batches

_unpacked = threading.local()


class Job:
    """A plan, and how far it has come."""

    def __init__(self, name: str, plan: Plan, portable: bool) -> None:
        self.name, self.plan, self.portable = name, plan, portable
        self.waiting, self.running = deque(plan.batches), 0
        self.parts: dict[int, Arrays] = {}
        self.error: BaseException | None = None
        self.progress: ProgressFile | None = None
        self.packed: bytes | None = None

    def resume_from(self, progress: ProgressFile) -> None:
        self.progress, stored = progress, progress.read()
        for batch in self.plan.batches:
            if len(stored.get(batch.first, {}).get("returns", ())) == len(batch.tasks):
                self.parts[batch.first] = stored[batch.first]
        self.waiting = deque(batch for batch in self.waiting if batch.first not in self.parts)

    @property
    def tasks_done(self) -> int:
        return sum(len(part["returns"]) for part in list(self.parts.values()))

    def keep(self, batch: Batch, arrays: Arrays) -> None:
        self.parts[batch.first] = arrays
        if self.progress is not None:
            with suppress(OSError):  # a full disk must not cost the result itself
                self.progress.add(batch.first, arrays)

    def fail(self, error: BaseException) -> None:
        if isinstance(error, BrokenExecutor):
            error = AgentError(f"agent {self.name!r}: a worker process died while it played")
        self.error = self.error or error
        self.waiting.clear()


J = TypeVar("J", bound=Job)


def _load(packed: bytes) -> None:
    with redirect_stdout(sys.stderr):  # an agent's prints must not end up in the caller's output
        _unpacked.play, _unpacked.packed = cloudpickle.loads(packed), packed


def _play(batch: Batch) -> Arrays:
    with redirect_stdout(sys.stderr):
        return _unpacked.play(batch)  # type: ignore[no-any-return]


def _load_and_play(packed: bytes, batches: bytes) -> list[Arrays]:
    """An executor's threads may share a process, so each has its own agent and envs."""
    if getattr(_unpacked, "packed", None) != packed:
        _unpacked.play, _unpacked.packed = cloudpickle.loads(packed), packed
    return [_unpacked.play(batch) for batch in cloudpickle.loads(batches)]


class Workers:
    """`count` processes, of which this is one; or the caller's executor.

    A helper is handed batches only once it has loaded the agent, so starting it delays nothing.
    If `optional`, helpers take only portable jobs, and what they cannot do is done here.
    """

    def __init__(
        self, count: int, executor: Executor | None = None, optional: bool = False
    ) -> None:
        self._helpers = whole("workers", count, 1, MAX_WORKERS) - 1
        if executor is not None and self._helpers and not optional:
            raise ValueError("give workers or an executor (--scheduler), not both")
        self._executor, self._optional = executor, optional and executor is None
        self._jobs: Sequence[Job] = ()
        self._changed, self._closed, self._started = threading.Condition(), False, False
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._stack.close()

    def run(self, jobs: Sequence[J], tick: Callable[[], object]) -> Iterator[J]:
        """Yield each job when it is done or has failed. `tick` is called as they advance."""
        if self._executor is not None or self._helpers:
            for job in jobs:
                self._pack(job)
        if self._executor is not None:
            yield from self._on_executor(jobs, tick)
            return
        with self._changed:
            self._jobs = jobs
            self._changed.notify_all()
        if not self._started and any(job.packed for job in jobs):
            self._start()
        left = list(jobs)
        while left:
            with self._changed:
                if all(job.running and not job.waiting for job in left):
                    self._changed.wait(0.2)  # not for ever, which would shut out Ctrl-C on Windows
                done = [job for job in left if not (job.waiting or job.running)]
                job = None if done else next((job for job in left if job.waiting), None)  # type: ignore[assignment]
                batch = job and self._take(job)
            if batch:
                self._attempt(job, batch, job.plan.play, Exception)
            if not done or self._started:
                tick()
            left = [job for job in left if job not in done]
            yield from done

    def _pack(self, job: Job) -> None:
        """Before any play, which may change the agent and its envs."""
        alone = self._executor is None and len(job.waiting) < 2 - self._optional
        if alone or not job.waiting or (self._optional and not job.portable):
            return
        try:
            job.packed = pack(job.plan.play, by_value=not self._optional)
        except Exception as error:
            self._cannot_send(job, error)

    def _cannot_send(self, job: Job, error: BaseException) -> None:
        job.packed = None
        if not self._optional:
            job.fail(
                TypeError(
                    f"{job.name} or the suite's env cannot be sent to another process"
                    f" ({cause_of(error)}); make what cannot be pickled inside the agent's"
                    " constructor or the env's function, or use one worker"
                )
            )

    def _take(self, job: Job) -> Batch:
        job.running += 1
        return job.waiting.popleft()

    def _attempt(
        self, job: Job, batch: Batch, play: Callable[[Batch], Arrays], caught: type[BaseException]
    ) -> BaseException | None:
        arrays, failure = None, None
        try:
            arrays = play(batch)
        except caught as error:
            failure = error
        with self._changed:
            job.running -= 1
            if failure is None:
                job.keep(batch, arrays or {})
            elif self._optional and caught is BaseException:  # this process will try it
                job.packed = None
                job.waiting.appendleft(batch)
            else:
                job.fail(failure)
            self._changed.notify_all()
        return failure

    def _start(self) -> None:
        self._started = True
        self._stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL)
        for _ in range(self._helpers):
            threading.Thread(target=self._feed, daemon=True).start()

    def _wanting(self) -> Job | None:
        """From the last job backwards, so that few are set up in two processes."""
        return next((job for job in reversed(self._jobs) if job.packed and job.waiting), None)

    def _feed(self) -> None:
        """Keep one helper process busy until the workers are closed."""
        pool: Any = None
        loaded = None
        with self._changed:
            self._changed.wait_for(lambda: self._closed, _PATIENCE * self._optional)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._wanting())
                if self._closed or (job := self._wanting()) is None:
                    return
                batch = self._take(job) if job is loaded else None
                try:
                    pool = pool or self._stack.enter_context(local_worker())
                    future = pool.submit(_play, batch) if batch else pool.submit(_load, job.packed)
                except Exception as error:  # the process has died, or cannot be started
                    future = Future()
                    future.set_exception(error)
            if batch:
                failure = self._attempt(job, batch, partial(_result_of, future), BaseException)
            elif failure := future.exception():
                with self._changed:
                    self._cannot_send(job, failure)
                    self._changed.notify_all()
            loaded = None if failure else job
            pool = None if isinstance(failure, BrokenExecutor) else pool

    def _on_executor(self, jobs: Sequence[J], tick: Callable[[], object]) -> Iterator[J]:
        assert self._executor is not None
        calls, groups = {}, {}
        for number, job in enumerate(jobs):
            if not (waiting := list(job.waiting)) or job.packed is None:
                yield job
                continue
            size = math.ceil(len(waiting) * len(job.packed) / _MOST_BYTES_SENT)
            for at in range(0, len(waiting), size):
                groups[number, at] = group = waiting[at : at + size]
                calls[number, at] = partial(_load_and_play, job.packed, pack(group, by_value=True))
                job.running += 1
        with closing(run_on(self._executor, calls)) as completions:
            for key, future in completions:
                if (job := jobs[key[0]]).error is not None:
                    continue
                job.running -= 1
                try:
                    for batch, arrays in zip(groups[key], future.result(), strict=True):
                        job.keep(batch, arrays)
                except Exception as error:
                    job.fail(error)
                tick()
                if job.error is not None or not job.running:
                    yield job
                if all(each.error is not None or not each.running for each in jobs):
                    return


def _result_of(future: "Future[Arrays]", batch: Batch) -> Arrays:
    return future.result()
