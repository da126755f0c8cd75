"""The one map of jobs, and where they run: in local processes, on Dask, or on any executor."""

import argparse
import dataclasses
import logging
import os
import pickle
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.machinery import PathFinder
from multiprocessing import current_process
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar

import cloudpickle
import loky
import numpy as np

from metarl_agents.identity import users_modules
from metarl_envs.extras import require_extra

Key = TypeVar("Key")
Job = Callable[[], Any]

MAX_WORKERS = 1024
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_DATA = (int, float, str, list, tuple, dict, np.ndarray, np.generic, type(None))
_NAMESPACES = (argparse.Namespace, SimpleNamespace)
_PATIENCE_SECONDS = 1.0
_PACKING = threading.Lock()


def map_jobs(
    jobs: Mapping[Key, Job],
    executor: Executor | None,
    here: Mapping[Key, Job] | None = None,
    wanted: Callable[[Key], bool] = lambda key: True,
) -> Generator[tuple[Key, Future[Any]], None, None]:
    """Run the jobs on the executor, which is left open, and yield each as it ends.

    Meanwhile this process runs those of `here`, each unless the executor has begun the job of the
    same key. Jobs that are no longer `wanted` are dropped.
    """
    waiting, futures = list((here or {}).items())[::-1], dict[Key, Future[Any]]()
    try:
        for key, job in jobs.items():
            assert executor is not None
            local = isinstance(executor, ThreadPoolExecutor)  # `LocalWorkers` packs for itself
            futures[key] = executor.submit(job if local else partial(_call_packed, pack(job)))
        while waiting or futures:
            if not waiting:  # not for ever, which would shut out Ctrl-C on Windows
                wait(futures.values(), _PATIENCE_SECONDS, FIRST_COMPLETED)
            else:
                key, job = waiting.pop()
                if wanted(key) and (key not in futures or futures[key].cancel()):
                    futures[key] = Future()
                    try:
                        futures[key].set_result(job())
                    except Exception as error:
                        futures[key].set_exception(error)
            for key in list(futures):
                if not wanted(key):
                    futures.pop(key).cancel()
                elif futures[key].done():
                    yield key, futures.pop(key)
                    waiting = [each for each in waiting if each[0] != key]
    finally:
        for future in futures.values():
            future.cancel()


def pack(thing: Any, by_value: bool = True) -> bytes:
    """`thing` for another process; `by_value` with what it needs of the user's loose files."""
    # What cannot travel by value, such as a global lock, the other process has to import.
    with _PACKING, ExitStack() as stack, suppress(Exception):
        for name, module in users_modules().items() if by_value else ():
            loose = Path(module.__file__ or "").name == f"{name}.py" and name != "__main__"
            if loose and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(thing))
    return bytes(cloudpickle.dumps(thing))


def _call_packed(packed: bytes) -> Any:
    return pickle.loads(packed)()


class Constants:
    """The data in the user's modules as it is now, and an import hook that gives a worker it."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, bytes]] = {}
        for name, module in users_modules().items():
            for key, value in list(vars(module).items()) if name != "__main__" else ():
                data = isinstance(value, _DATA + _NAMESPACES) or dataclasses.is_dataclass(value)
                if data and not (key.startswith("__") or isinstance(value, type)):
                    with suppress(Exception):
                        self.values.setdefault(name, {})[key] = pickle.dumps(value)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in self.values else None
        if spec is not None:
            spec.loader.exec_module = partial(self._run_module, spec.loader.exec_module)
        return spec

    def _run_module(self, run: Callable[[ModuleType], None], module: ModuleType) -> None:
        run(module)
        for key, value in self.values[module.__name__].items():
            with suppress(AttributeError, ImportError):  # its class is still being imported
                setattr(module, key, pickle.loads(value))


class WorkerError(RuntimeError):
    """A worker process died, or the env raised an exception in one."""


class Worker:
    """A process on one thread, which runs pickled jobs. It ends when this object does."""

    def __init__(self) -> None:
        context = loky.backend.get_context("loky")  # unlike spawn, it does not rerun the script
        (self._pipe, pipe), (lifeline, held) = context.Pipe(), context.Pipe(duplex=False)
        self.process = context.Process(
            target=_serve, args=(pipe, lifeline), daemon=True, env=_ONE_THREAD
        )
        with pipe, lifeline:
            self.process.start()
        self.close = weakref.finalize(self, _stop, self.process, self._pipe, held)
        self.ask(pickle.dumps(Constants()))

    def ask(self, packed: bytes) -> None:
        """Begin a job, whose result `answer` gives."""
        with suppress(OSError):  # `answer` finds out why
            self._pipe.send_bytes(packed)

    def answer(self) -> Any:
        try:
            # A process that the job started may keep a dead worker's end of the pipe open.
            while not self._pipe.poll(_PATIENCE_SECONDS):
                if not self.process.is_alive():
                    raise EOFError
            error, result = pickle.loads(self._pipe.recv_bytes())
        except (EOFError, OSError):
            self.close()
            code = self.process.exitcode
            raise WorkerError(f"a worker process died (exit code {code})") from None
        if error is not None:
            raise error
        return result


def _serve(pipe: Any, lifeline: Any) -> None:
    def end_with_parent() -> None:  # an orphan would keep its run folder locked
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()  # nothing is sent, and every system closes it at the end
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):  # the parent decides when to stop
        signal.signal(number, signal.SIG_IGN)
    current_process().daemon = False  # so that a job may start processes
    threading.Thread(target=end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        sys.meta_path.insert(0, pickle.loads(pipe.recv_bytes()))
        while True:
            packed = pipe.recv_bytes()
            try:
                reply = cloudpickle.dumps((None, _call_packed(packed)))
            except (Exception, SystemExit) as error:
                error.add_note(traceback.format_exc())
                reply = pickle.dumps((RuntimeError(f"{type(error).__name__}: {error}"), None))
                with suppress(Exception):  # not every exception survives pickling
                    reply = pickle.dumps((pickle.loads(pickle.dumps(error)), None))
            pipe.send_bytes(reply)


def _stop(process: Any, pipe: Any, lifeline: Any) -> None:
    with lifeline:
        pipe.close()
        process.join(_PATIENCE_SECONDS)
        _kill(process)
        process.join()


def _kill(process: Any) -> None:
    if process.is_alive():
        with suppress(OSError):  # it has ended meanwhile
            os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


class LocalWorkers(ThreadPoolExecutor):
    """Up to `count` processes, by default one a core. One that dies fails only its own job.

    Each starts after `delay` seconds, and takes jobs only once it has run `warm_up`.
    """

    def __init__(self, count: int | None = None, warm_up: Job = int, delay: float = 0) -> None:
        super().__init__(count or loky.cpu_count(), initializer=self._start, initargs=(delay,))
        self._warm_up, self._workers = warm_up, dict[int, Worker]()
        self._closed, self._starting = threading.Event(), threading.Lock()

    def submit(self, job: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return super().submit(self._run, partial(job, *arguments, **keywords))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Jobs that are running are not waited for, but killed."""
        super().shutdown(False, cancel_futures=True)
        with self._starting:
            self._closed.set()
        for worker in self._workers.values():
            _kill(worker.process)
        super().shutdown()
        for worker in self._workers.values():
            worker.close()

    def _start(self, delay: float) -> None:
        with suppress(Exception):  # a job that needs the worker will say what is wrong
            self._closed.wait(delay)
            self._run(self._warm_up)

    def _run(self, job: Job) -> Any:
        with self._starting:  # each thread has a worker of its own
            if self._closed.is_set():
                raise WorkerError("the workers have been shut down")
            worker = self._workers.get(threading.get_ident())
            if worker is None or not worker.process.is_alive():
                worker = self._workers[threading.get_ident()] = Worker()
        worker.ask(pack(job))
        return worker.answer()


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
