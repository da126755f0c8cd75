"""Where jobs run: on this machine's cores, on a Dask cluster, or on any executor."""

import logging
import multiprocessing
import os
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, as_completed, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import cloudpickle
import loky

from metarl_envs.extras import require_extra

Key = TypeVar("Key")
Completions = Generator[tuple[Key, Future[Any]], None, None]

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def _loose_files() -> list[ModuleType]:
    """Imported modules that are single files of the user's, which no other machine will have."""
    installed = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and isinstance(file := vars(module).get("__file__"), str)
        and Path(file).name == f"{name}.py"
        and not any(map(Path(file).is_relative_to, installed))
        and not {"site-packages", "dist-packages"} & set(Path(file).parts)
    ]


def pack(thing: Any, by_value: bool = False) -> bytes:
    """`thing` on its way to a worker. `by_value` includes what it needs of the user's own files."""
    if by_value:
        # What cannot travel so, such as a global lock, the worker has to import.
        with ExitStack() as stack, suppress(Exception):
            for module in _loose_files():
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return bytes(cloudpickle.dumps(thing))
    return bytes(cloudpickle.dumps(thing))


def _follow(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, and end with it: an orphan would keep its run folder locked.

    Nothing is ever sent through `lifeline`. Every system closes it when the parent dies.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_worker() -> Iterator[Executor]:
    """One process on one thread. It ends with the block, or with this process."""
    lifeline, held = multiprocessing.Pipe(duplex=False)
    with lifeline, held:
        options = {"initializer": _follow, "initargs": (lifeline,), "env": ONE_THREAD}
        pool = loky.ProcessPoolExecutor(1, **options)
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)


def run_locally(calls: Mapping[Key, Callable[[], Any]], workers: int | None) -> Completions[Key]:
    """Run the calls in worker processes, by default one a core, yielding each as it ends.

    Each worker is a pool of its own, because a pool fails all its jobs when one worker dies.
    """
    waiting = list(calls)[::-1]
    running: dict[Future[Any], tuple[Key, Any]] = {}

    def new_pool() -> Executor:
        return stack.enter_context(local_worker())

    def start(pool: Any) -> None:
        key = waiting.pop()
        running[pool.submit(calls[key])] = key, pool

    with ExitStack() as stack:
        for _ in range(min(workers or loky.cpu_count(), len(waiting))):
            start(new_pool())
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                key, pool = running.pop(future)
                if waiting:
                    start(new_pool() if isinstance(future.exception(), BrokenExecutor) else pool)
                yield key, future


def run_on(executor: Executor, calls: Mapping[Key, Callable[[], Any]]) -> Completions[Key]:
    """Run the calls on the caller's executor, yielding each as it ends. It is left open."""
    running: dict[Future[Any], Key] = {}
    try:
        for key, call in calls.items():
            running[executor.submit(call)] = key
        for future in as_completed(running):
            yield running.pop(future), future
    finally:
        for future in running:
            future.cancel()


def run_here(calls: Mapping[Key, Callable[[], Any]]) -> Completions[Key]:
    """Run the calls one after another in this process, for what cannot be sent to another."""
    for key, call in calls.items():
        future: Future[Any] = Future()
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        yield key, future


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`."""
    distributed = require_extra("distributed", "dask")
    # On losing its scheduler the client logs tracebacks; the caller reports the lost jobs.
    logging.getLogger("distributed.client").addFilter(lambda entry: entry.exc_info is None)
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            print(f"{address} has no workers yet; the jobs wait for some", file=sys.stderr)
        yield client.get_executor(pure=False)
