"""One run of a sweep, as it travels to a worker. Only its methods import torch."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from metarl_agents.identity import first_few
from metarl_agents.registry import Algorithm
from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.registration import Registration
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.snapshot import Snapshot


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

    def agent_on(self, source: EnvSource) -> Any:
        config = self.record.config(self.algorithm)
        agent = self.algorithm.make(source, config, deepcopy(self.modules))
        if changes := self.record.env.changes(agent.record.env, doubts=False):
            raise ValueError(
                f"a worker's env is not the one that you gave ({first_few(changes)}); have its "
                "function or its arguments set all that it needs"
            )
        agent._run.follow(self.record)
        return agent

    def train_in(self, folder: Path) -> None:
        """Train in a folder that this process can reach. The sweep has checked what it holds."""
        from metarl_agents.runs.loop import learn

        with self.source() as source:
            agent = self.agent_on(source)
            learn(agent._run, *self.record.limits, out=folder, resume=True)

    def train_from(self, stored: Snapshot | None, folder: str) -> Snapshot:
        """Train on from `stored`, what the client has in `folder`, without touching that disk."""
        from metarl_agents.runs.hardware import torch_threads
        from metarl_agents.runs.loop import catch_up, learn
        from metarl_agents.runs.run import Run

        with self.source() as source, torch_threads():
            agent = self.agent_on(source)
            run: Run = agent._run
            if stored is not None:
                catch_up(run, stored, *self.record.limits, folder, resume=True)
            learn(run, *self.record.limits)
            run.conclude()
            return run.snapshot()

    def check(self, elsewhere: bool) -> None:
        """Raise what would keep the run from starting. `elsewhere` may have other devices."""
        from metarl_agents.runs.hardware import check_device

        job = self
        if elsewhere:
            check_device(self.record.settings["device"], name_only=True)
            job = self.recording(settings=self.record.settings | {"device": "cpu"})
        with self.source() as source:
            job.agent_on(source)


def call_packed(packed: bytes, record: RunRecord, method: str, *arguments: Any) -> Any:
    """In a worker: a method of the job that the sweep's own process packed, under `record`."""
    return getattr(replace(pickle.loads(packed), record=record), method)(*arguments)
