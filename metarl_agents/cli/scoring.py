"""The course of `metarl bench`: results are saved as they come, and a failure stops no other."""

import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from metarl_agents.benchmark import Result, Suite, save_results
from metarl_agents.benchmark.evaluation import Evaluation
from metarl_agents.benchmark.plans import Request
from metarl_agents.benchmark.progress import ProgressFile
from metarl_agents.benchmark.workers import Workers
from metarl_agents.cli.entries import Entry
from metarl_agents.identity import checksum, first_few
from metarl_agents.importing import cause_of
from metarl_agents.report.labels import printable


class Scoring:
    """`out` is the results file and `record` the folder for trajectories, if there are any."""

    def __init__(self, out: Path | None, record: Path | None) -> None:
        self._out, self._record = out, record
        self._slots: list[Result | None] = []
        self._spent: list[ProgressFile] = []
        self.failed = False

    @property
    def results(self) -> list[Result]:
        """Those that are finished, in the order in which they were asked for."""
        return [result for result in self._slots if result is not None]

    def complain(self, text: str) -> None:
        self.failed = True
        print(printable(f"metarl: error: {text}"), file=sys.stderr)

    def score(
        self, suite: Suite, entries: Sequence[Entry], request: Request, workers: Workers
    ) -> None:
        slots: dict[Evaluation, int] = {}
        for name, agent in entries:
            with self._carrying_on(suite.name):
                job = Evaluation(agent, suite, request, name)
                self._resume(job, suite.name)
                self._slots.append(None)
                if job.waiting:
                    slots[job] = len(self._slots) - 1
                else:  # an exact value, or all resumed: saved before the next can be interrupted
                    self._keep(job, len(self._slots) - 1)
        total = sum(len(job.plan.batches) for job in slots)
        with _progress(suite.name) as show:

            def tick() -> None:
                show(1 - sum(len(job.waiting) for job in slots) / max(total, 1))

            for job in workers.run(list(slots), tick):
                with self._carrying_on(suite.name):
                    self._keep(job, slots[job])

    def finish(self) -> None:
        """Until now a command that is run again could still pass over what is finished."""
        if self._out is not None and self.results:
            with self._carrying_on(f"cannot save to {self._out}"):
                save_results(self._out, self.results)
                for progress in self._spent:
                    progress.remove()

    def _resume(self, job: Evaluation, suite: str) -> None:
        if self._out is not None:
            if changes := job.keep_progress(self._out.resolve()).changes:
                note = f"starting {suite} {job.name} afresh: {first_few(changes)}"
                print(printable(note), file=sys.stderr)
            if done := job.tasks_done:
                print(printable(f"resuming {suite} {job.name}: {done:,} done"), file=sys.stderr)

    def _keep(self, job: Evaluation, slot: int) -> None:
        result = job.result()
        self._slots[slot] = replace(result, trajectories=None)
        if self._out is not None:
            with suppress(OSError, ValueError):  # `finish` tries again, and says why it cannot
                save_results(self._out, result)
        if not sys.stderr.isatty():
            print(printable(f"scored {result.suite} {result.agent}"), file=sys.stderr)
        if self._record is not None and result.trajectories is not None:
            result.trajectories.save(self._record / _file_name(result))
        self._spent += [job.progress] if job.progress else []

    @contextmanager
    def _carrying_on(self, place: str) -> Iterator[None]:
        """Report one failure in a line, so that the others' results are kept."""
        try:
            yield
        except Exception as error:
            if os.environ.get("METARL_TRACEBACK"):
                traceback.print_exc()
            plain = isinstance(error, TypeError | ValueError | OSError | ImportError)
            self.complain(f"{place}: {error if plain else cause_of(error)}")


def _file_name(result: Result) -> str:
    """The checksum keeps results apart whose names are alike, or become so here."""
    words = (re.sub(r"[^\w-]+", "_", text)[-60:] for text in (result.suite, result.agent))
    agent = result.agent, result.settings, result.weights, result.training_seed
    played = checksum([agent, result.task_set, result.seed, result.returns])
    return ".".join([*words, result.split, played[:8], "npz"])


@contextmanager
def _progress(label: str) -> Iterator[Callable[[float], None]]:
    """A bar, on a terminal."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(label), total=1.0)
        yield lambda share: bar.update(task, completed=share)
