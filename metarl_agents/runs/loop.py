"""The one training loop: resuming, checkpoints, signals and tracking."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import FrameType

from metarl_agents.runs.folder import (
    CHECKPOINT_SECONDS,
    RunFolder,
    Snapshot,
    check_continues,
    claim,
)
from metarl_agents.runs.run import Run, torch_threads
from metarl_agents.runs.tracking import Callback, progress_bar, tensorboard_log
from metarl_envs.checks import real, whole
from metarl_envs.extras import require_extra
from metarl_envs.files import StrPath


@contextmanager
def _signals_deferred() -> Iterator[list[int]]:
    """Hold back Ctrl-C and SIGTERM until the block ends, so that no iteration is cut in half.

    Yields a list that is not empty once one has come. A second signal acts at once.
    """
    received: list[int] = []
    handlers = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None)
        and threading.current_thread() is threading.main_thread()
    }

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def defer(number: int, frame: FrameType | None) -> None:
        received.append(number)
        restore()

    for number in handlers:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])


def resume(run: Run, stored: Snapshot, stop_at: int | None, where: StrPath) -> None:
    """Move `run` on to `stored`, a snapshot with the same settings, if that is further on."""
    planned = run.trainer.config.iterations
    asked = planned if stop_at is None else stop_at
    if stored.iteration <= run.trainer.iteration:
        check_continues(run.snapshot(), stored, where)
        return
    if stored.iteration > asked:
        raise FileExistsError(
            f"{where} already holds {stored.iteration} iterations, more than the {asked} asked "
            "for; ask for more, or choose another folder"
        )
    if not stored.metrics.starts_with(run.metrics):
        raise FileExistsError(f"{where} holds a run that this agent is not part of")
    run.restore(stored)
    before = stored.record.config().iterations
    if before != planned:
        plan = {"iterations": before, "until": stored.iteration}
        run.record = replace(run.record, earlier_plans=[*stored.record.earlier_plans, plan])


def _train(
    run: Run,
    stop_at: int | None,
    folder: RunFolder | None,
    listeners: list[Callback],
    checkpoint_seconds: float,
) -> None:
    trainer = run.trainer

    def done() -> bool:
        return trainer.finished if stop_at is None else trainer.iteration >= stop_at

    def save() -> None:
        if folder is not None:
            folder.write(run.snapshot())

    # The first checkpoint follows the first iteration, so a run that cannot start leaves no files.
    saved = -math.inf
    while not done():  # the caller's own signal handler may let training go on
        with _signals_deferred() as received:
            while not done() and not received:
                try:
                    row = run.step()
                except FloatingPointError as error:
                    if trainer.iteration == 0:
                        raise
                    save()
                    kept = "the agent" if folder is None else folder.path
                    raise FloatingPointError(
                        f"training stopped: {error}; {kept} keeps the last good state, "
                        f"from iteration {trainer.iteration}"
                    ) from error
                if time.monotonic() - saved >= checkpoint_seconds:
                    save()
                    saved = time.monotonic()
                try:
                    for listener in listeners:
                        listener(dict(row))
                except BaseException:
                    save()
                    raise
            save()
    if folder is not None:
        run.conclude()
        save()


def learn(
    run: Run,
    stop_at: int | None = None,
    *,
    out: StrPath | None = None,
    callback: Callback | None = None,
    progress: bool = False,
    tensorboard: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    threads: int = 1,
) -> None:
    """Train until iteration `stop_at`, or else until the trainer is finished.

    The clock decides only when checkpoints are written, so it cannot change a result.
    """
    real("checkpoint_seconds", checkpoint_seconds, 0)
    if stop_at is not None:
        whole("stop_at", stop_at, 0)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one dict of metrics, got {callback!r}")
    if tensorboard:
        if out is None:
            raise ValueError("tensorboard=True writes into the run folder, so it needs out=")
        require_extra("tensorboard", "tensorboard")
    trainer = run.trainer
    with ExitStack() as stack:
        stack.enter_context(torch_threads(threads))
        folder = None if out is None else stack.enter_context(claim(out, run.record))
        if folder is not None and folder.stored is not None:
            resume(run, folder.stored, stop_at, folder.path)
        if stop_at is not None or not trainer.finished:
            run.record = replace(run.record, stop_at=stop_at)
        elif run.record.stop_at is not None:
            run.record = replace(run.record, stop_at=trainer.iteration)
        listeners: list[Callback] = []
        if folder is not None and tensorboard:
            listeners.append(stack.enter_context(tensorboard_log(folder.path, run.metrics)))
        if progress:
            total = trainer.config.iterations if stop_at is None else stop_at
            bar = progress_bar(run.record.algorithm, trainer.curves[0], trainer.iteration, total)
            listeners.append(stack.enter_context(bar))
        if callback is not None:
            listeners.append(callback)
        _train(run, stop_at, folder, listeners, checkpoint_seconds)
