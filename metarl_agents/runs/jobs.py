"""One run of a sweep, as it travels to a worker. Only its methods import torch."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl_agents.registry import Algorithm
from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.registration import Registration
from metarl_agents.runs.behaviour import Behaviour
from metarl_agents.runs.environments import behaviours_of, is_built_in
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.snapshot import Snapshot

if TYPE_CHECKING:
    from metarl_agents.runs.run import Run


@dataclass(frozen=True)
class Job:
    algorithm: Algorithm
    record: RunRecord
    env: Any
    """A function that makes the env, or the user's own env in an `EnvSource`."""
    registration: Registration
    modules: Mapping[str, Any]

    def recording(self, **changes: Any) -> "Job":
        return replace(self, record=replace(self.record, **changes))

    @contextmanager
    def source(self) -> Iterator[EnvSource]:
        """The job's env. One that is the user's own keeps its running statistics for the next."""
        self.registration.repeat()
        with ExitStack() as stack:
            if isinstance(self.env, EnvSource):
                source = EnvSource(self.env.env, self.record.lanes)
                stack.enter_context(running.kept(source.env))
            else:
                source = EnvSource(self.env, self.record.lanes)
                stack.callback(source.env.close)
            yield stack.enter_context(closing(source))

    def behaviours(self) -> list[Behaviour]:
        if is_built_in(self.record.env):
            return []
        with self.source() as source:
            return behaviours_of(self.record.env, source)

    def run_on(self, source: EnvSource) -> "Run":
        from metarl_agents.runs.run import Run

        run = Run(self.algorithm, self.record, source, deepcopy(self.modules))
        run.record = replace(run.record, code=self.record.code)  # a worker may lack the source
        return run

    def train_in(self, folder: Path) -> None:
        """Train in a folder that this process can reach."""
        from metarl_agents.runs.loop import learn

        with self.source() as source:
            learn(self.run_on(source), *self.record.limits, out=folder)

    def train_from(self, stored: Snapshot | None, folder: str) -> Snapshot:
        """Train on from `stored`, what the client has in `folder`, without touching that disk."""
        from metarl_agents.runs.loop import learn, resume
        from metarl_agents.runs.run import torch_threads

        with self.source() as source, torch_threads():
            run = self.run_on(source)
            run.note_behaviour()
            if stored is not None:
                resume(run, stored, *self.record.limits, folder)
            learn(run, *self.record.limits)
            run.known_behaviours()
            run.conclude()
            return run.snapshot()

    def check(self, elsewhere: bool) -> None:
        """Raise what would keep the run from starting. `elsewhere` may have other devices."""
        from metarl_agents.runs.run import check_device

        job = self
        if elsewhere:
            check_device(self.record.settings["device"], name_only=True)
            job = self.recording(settings=self.record.settings | {"device": "cpu"})
        with self.source() as source:
            job.run_on(source)


def call_packed(packed: bytes, record: RunRecord, method: str, *arguments: Any) -> Any:
    """In a worker: a method of the job that the sweep's own process packed, under `record`."""
    return getattr(replace(pickle.loads(packed), record=record), method)(*arguments)
