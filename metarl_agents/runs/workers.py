"""Where a sweep's jobs run: on this machine's cores, or on any executor."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, as_completed, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import loky

from metarl_agents.runs.folder import Snapshot
from metarl_agents.runs.record import RunRecord

Calls = Mapping[Path, Callable[[], Any]]
Completions = Generator[tuple[Path, Future[Any]], None, None]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Job:
    """One run of a sweep. Only its methods import torch, so only workers do."""

    record: RunRecord
    pickled_env: bytes
    """In memory only, on its way to a worker, which thus needs no registration of the env."""

    def train_in(self, folder: Path) -> None:
        """Train in a folder that this process can reach."""
        from metarl_agents.runs.loop import learn
        from metarl_agents.runs.run import Run

        learn(
            Run(self.record, cloudpickle.loads(self.pickled_env)), self.record.stop_at, out=folder
        )

    def train_from(self, stored: Snapshot | None, folder: str) -> Snapshot:
        """Train on from `stored`, what the client has in `folder`, without touching that disk."""
        from metarl_agents.runs.loop import learn, resume
        from metarl_agents.runs.run import Run, torch_threads

        run = Run(self.record, cloudpickle.loads(self.pickled_env))
        if stored is not None:
            resume(run, stored, self.record.stop_at, folder)
        learn(run, self.record.stop_at)
        with torch_threads():
            run.conclude()
        return run.snapshot()


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it: an orphan would keep its run folder locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_locally(calls: Calls, workers: int | None) -> Completions:
    """Run the calls in worker processes, by default one a core, yielding each as it ends.

    Each worker is a pool of its own, because a pool fails all its jobs when one worker dies.
    """
    waiting = list(calls)[::-1]
    running: dict[Future[Any], tuple[Path, Any]] = {}
    pools: list[Any] = []

    def new_pool() -> Any:
        options = {"initializer": _follow, "initargs": (os.getpid(),), "env": _ONE_THREAD}
        pools.append(loky.ProcessPoolExecutor(1, **options))
        return pools[-1]

    def start(pool: Any) -> None:
        key = waiting.pop()
        running[pool.submit(calls[key])] = key, pool

    try:
        for _ in range(min(workers or loky.cpu_count(), len(waiting))):
            start(new_pool())
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, pool = running.pop(future)
                if waiting:
                    start(new_pool() if isinstance(future.exception(), BrokenExecutor) else pool)
                yield key, future
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def run_on(executor: Executor, calls: Calls) -> Completions:
    """Run the calls on the caller's executor, yielding each as it ends. It is left open."""
    running: dict[Future[Any], Path] = {}
    try:
        for key, call in calls.items():
            running[executor.submit(call)] = key
        for future in as_completed(running):
            yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()
