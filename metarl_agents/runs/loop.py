"""The one training loop: resuming, checkpoints, signals and tracking."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from types import FrameType

from metarl_agents.identity import differences, first_few
from metarl_agents.runs.folder import CHECKPOINT_SECONDS, RunFolder, claim
from metarl_agents.runs.hardware import torch_threads
from metarl_agents.runs.provenance import noted
from metarl_agents.runs.run import Run
from metarl_agents.runs.settings import LENGTHS, settings_of, step_count
from metarl_agents.runs.snapshot import OtherRunError, Snapshot, check_continues, check_reusable
from metarl_agents.runs.tracking import Callback, progress_bar, tensorboard_log
from metarl_envs.checks import flag, real, whole
from metarl_envs.extras import require_extra
from metarl_envs.files import StrPath
from metarl_envs.heap import keep_freed_memory

_MOST_IDLE_ITERATIONS = 1_000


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


def _check_own(run: Run, stored: Snapshot, where: StrPath) -> None:
    """Refuse to write over a run that was never this one, whatever its metrics."""
    changes = [stored.record.changes(own, run.algorithm, doubts=False) for own in run.history]
    if all(changes):
        raise OtherRunError(
            f"{where} holds another run ({first_few(changes[-1])}); choose another folder"
        )


def catch_up(
    run: Run,
    stored: Snapshot,
    stop_at: int | None,
    env_steps: int | None,
    where: StrPath,
    resume: bool,
) -> None:
    """Move `run` on to `stored`, if that is the same run and further on."""
    if stored.iteration <= run.iteration:
        _check_own(run, stored, where)
        check_continues(run.snapshot(), stored, where)
        return
    now = run.describe()
    check_reusable(stored.record, now, run.algorithm, where, resume)
    if stop_at is None and env_steps is None:
        with run.scoring():
            env_steps, stop_at = run.length()
    _check_length(run, stored, stop_at, env_steps, where)
    if not stored.metrics.starts_with(run.metrics):
        raise FileExistsError(f"{where} holds a run that this agent is not part of")
    run.restore(stored)
    run.record = noted(run.record, now, run.algorithm, run.iteration, doubts=True)


def save(run: Run, path: StrPath, slim: bool) -> None:
    """See `Agent.save`."""
    with torch_threads(), claim(path) as folder:
        snapshot = run.snapshot(slim)
        if (stored := folder.stored) is not None:
            _check_own(run, stored, path)
            if slim and stored.iteration != run.iteration:
                raise FileExistsError(f"{path} holds a run; a slim copy needs a folder of its own")
            if stored.iteration == run.iteration and stored.summary is not None:
                snapshot = replace(snapshot, summary=stored.summary, picture=stored.picture)
        folder.write(snapshot)


def _check_length(
    run: Run, stored: Snapshot, stop_at: int | None, env_steps: int | None, where: StrPath
) -> None:
    """Refuse a stored run that is past a limit, or at one on the schedules of another length."""
    held = stored.record.todays_settings(run.algorithm)
    both = ({key: each.get(key) for key in LENGTHS} for each in (held, settings_of(run.config)))
    lengths = differences(*both)
    steps_before = next((row.get("env_steps", 0) for row in stored.metrics[-2:-1]), -1)
    for unit, asked, last_but_one, last in (
        ("iterations", stop_at, stored.iteration - 1, stored.iteration),
        ("env steps", env_steps, steps_before, stored.env_steps),
    ):
        if asked is not None and last_but_one >= asked:
            raise FileExistsError(
                f"{where} already holds {last} {unit}, more than the {asked} asked for; "
                "ask for more, or choose another folder"
            )
        if asked is not None and last >= asked and lengths:
            raise OtherRunError(
                f"{where} holds a run that came this far on the schedules of another length "
                f"({first_few(lengths)}); ask for more, or choose another folder"
            )


def _check_budget_nears(run: Run, env_steps: int | None) -> None:
    if env_steps is None and run.length()[1] is not None:
        return
    earlier = run.metrics[-_MOST_IDLE_ITERATIONS - 1 : -_MOST_IDLE_ITERATIONS]
    if any(row.get("env_steps") == run.env_steps for row in earlier):
        raise ValueError(
            f"{run.algorithm.title} played no step of its env in {_MOST_IDLE_ITERATIONS:,} "
            "iterations, so it cannot reach a budget; if it plays envs of its own making, have "
            'step() return their total so far as "env_steps"'
        )


def _train(
    run: Run,
    stop_at: int | None,
    env_steps: int | None,
    folder: RunFolder | None,
    listeners: list[Callback],
    checkpoint_seconds: float,
) -> None:
    def done() -> bool:  # a subclass may have a `finished` of its own
        return run.reached(stop_at, env_steps) or run.agent.finished is True

    def keep() -> None:
        if folder is not None:
            folder.write(run.snapshot())

    # The first checkpoint follows the first iteration, so a run that cannot start leaves no files.
    saved = -math.inf
    if not done():
        run.begin_training()
    while not done():  # the caller's own signal handler may let training go on
        with _signals_deferred() as received, run.in_play():
            while not done() and not received:
                try:
                    row = run.step()
                except FloatingPointError as error:
                    # Ours undo a failed step. Anyone's may have been half done.
                    if run.iteration == 0 or run.algorithm.parent is None:
                        raise
                    keep()
                    kept = "the agent" if folder is None else folder.path
                    raise FloatingPointError(
                        f"training stopped: {error}; {kept} keeps the last good state, "
                        f"from iteration {run.iteration}"
                    ) from error
                if time.monotonic() - saved >= checkpoint_seconds:
                    keep()
                    saved = time.monotonic()
                try:
                    for listener in listeners:
                        listener(dict(row))
                    if stop_at is None and run.algorithm.parent is None:
                        _check_budget_nears(run, env_steps)
                except BaseException:
                    keep()
                    raise
            keep()
    if folder is not None:
        run.conclude()
        keep()


def learn(
    run: Run,
    stop_at: int | None = None,
    env_steps: int | None = None,
    *,
    out: StrPath | None = None,
    resume: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    tensorboard: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    threads: int = 1,
) -> None:
    """Train until iteration `stop_at` or a total of `env_steps`, or else to the run's own end.

    The clock decides only when checkpoints are written, so it cannot change a result.
    """
    real("checkpoint_seconds", checkpoint_seconds, 0)
    if stop_at is not None:
        whole("stop_at", stop_at, 0)
    if env_steps is not None:
        env_steps = whole("env_steps", step_count(env_steps), 0)
    elif stop_at is None:
        env_steps = run.default_limit
    resume = flag("resume", resume)
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one dict of metrics, got {callback!r}")
    if tensorboard:
        if out is None:
            raise ValueError("tensorboard=True writes into the run folder, so it needs out=")
        require_extra("tensorboard", "tensorboard")
    keep_freed_memory()
    with ExitStack() as stack:
        stack.enter_context(torch_threads(threads))
        folder = None if out is None else stack.enter_context(claim(out))
        if folder is not None and folder.stored is not None:
            catch_up(run, folder.stored, stop_at, env_steps, folder.path, resume)
        if stop_at is not None or env_steps is not None or not run.reached(None, None):
            run.record = replace(run.record, stop_at=stop_at, stop_at_env_steps=env_steps)
        elif run.record.limits != (None, None):
            run.record = replace(run.record, stop_at=run.iteration, stop_at_env_steps=None)
        listeners: list[Callback] = []
        if folder is not None and tensorboard:
            listeners.append(stack.enter_context(tensorboard_log(folder.path, run.metrics)))
        if progress:
            share = partial(run.progress, stop_at, env_steps)
            bar = progress_bar(run.record.algorithm, lambda: run.curves, share)
            listeners.append(stack.enter_context(bar))
        if callback is not None:
            listeners.append(callback)
        _train(run, stop_at, env_steps, folder, listeners, checkpoint_seconds)
