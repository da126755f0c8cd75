"""An object in another process, whose methods are called through a pipe."""

import multiprocessing
import signal
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle
from loky.backend import get_context

from metarl_agents.executors import ONE_THREAD

_PATIENCE_SECONDS = 1.0


class WorkerError(RuntimeError):
    """A worker process raised an exception or died."""


class Worker:
    """Holds `build()` in a new process, which ends when this object or this process does."""

    def __init__(self, build: Callable[[], Any]) -> None:
        try:
            recipe = cloudpickle.dumps(build)
        except Exception as error:
            raise TypeError(
                f"the function that makes the env cannot be sent to a worker ({error}); "
                "have it make all that the env needs, or use workers=1"
            ) from error
        context = get_context("loky")  # unlike spawn, it does not run the user's script again
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, recipe), daemon=True, env=ONE_THREAD
        )
        self._process.start()
        theirs.close()
        self.close = weakref.finalize(self, _stop, self._process, self._pipe)

    def ask(self, method: str, *arguments: Any) -> None:
        """Begin a call, whose result `answer` gives."""
        message = cloudpickle.dumps((method, arguments))
        with suppress(OSError):  # `answer` finds out why
            self._pipe.send_bytes(message)

    def answer(self) -> Any:
        try:
            # A process that the env started may keep a dead worker's end of the pipe open.
            while not self._pipe.poll(_PATIENCE_SECONDS):
                if not self._process.is_alive():
                    raise EOFError
            failure, value = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join(_PATIENCE_SECONDS)
            raise WorkerError(
                f"a worker process that steps the env died (exit code {self._process.exitcode})"
            ) from None
        if failure:
            error = WorkerError(f"the env raised {failure} in a worker process")
            error.add_note(value)
            raise error
        return value


def _serve(pipe: Any, recipe: bytes) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent finishes its iteration first
        signal.signal(number, signal.SIG_IGN)
    multiprocessing.current_process().daemon = False  # so that an env may start processes
    held = None
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            message = pipe.recv_bytes()
            try:
                held = cloudpickle.loads(recipe)() if held is None else held
                method, arguments = cloudpickle.loads(message)
                reply = "", getattr(held, method)(*arguments)
            except Exception as error:
                reply = f"{type(error).__name__}: {error}", traceback.format_exc()
            pipe.send(reply)
    if held is not None:
        held.close()


def _stop(process: Any, pipe: Any) -> None:
    pipe.close()
    process.join(_PATIENCE_SECONDS)
    if process.is_alive():
        process.kill()
        process.join()
