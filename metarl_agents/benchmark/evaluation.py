"""`evaluate`: any kind of agent, on any kind of suite."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from metarl_agents import identity
from metarl_agents.benchmark.agents import describe, name_of
from metarl_agents.benchmark.digests import as_scalar
from metarl_agents.benchmark.env_suite import Suite
from metarl_agents.benchmark.plans import Entrant, Request
from metarl_agents.benchmark.progress import INPUTS, ProgressFile, WithInputs, current_inputs
from metarl_agents.benchmark.suites import SUITES, find_suite
from metarl_agents.benchmark.workers import Job, Workers
from metarl_agents.results.records import NOT_HELD_OUT, Result, Split
from metarl_agents.results.trajectories import Trajectories, joined
from metarl_envs.checks import flag, one_of, whole
from metarl_envs.files import library_versions
from metarl_envs.limits import MAX_LANES

_OF_TRAJECTORIES = [each.name for each in fields(Trajectories)]
_METADATA = ("agent", "suite", "kind", "description", "env_id", "split", "seed", "training_seed")


def evaluate(
    agent: Any,
    suite: str | Suite,
    *,
    num_tasks: int | None = None,
    seed: int = 0,
    split: Split = "test",
    name: str | None = None,
    callback: Callable[[float], object] | None = None,
    workers: int = 1,
    executor: Executor | None = None,
    record: bool | Literal["states"] = False,
    settings: Mapping[str, Any] | None = None,
    training_seed: int | None = None,
) -> Result:
    """Score an agent on a suite's held-out tasks.

    Args:
        agent: A built-in name; a class or function that builds an agent from `(spec, rng)`;
            a trained agent; or a team.
        suite: A name from `SUITES`, or a suite of your own.
        num_tasks: Use only the first so many tasks (of a game, sampled games).
        seed: Seeds the envs' noise and the agent's `rng`. Only training tasks depend on it.
        split: "validation" gives other tasks to tune on; "train", any number of training tasks.
        name: The agent's name in tables.
        callback: Is called from time to time with the share of the tasks done.
        workers: Processes to play in, this one included. The result does not depend on it.
        executor: Play on this instead, such as a Dask client's `get_executor()`.
        record: Keep every step, as the result's `trajectories`; "states" adds the agent's memory.
        settings: What defines an agent of your own, in place of a `partial`'s arguments.
        training_seed: The seed that an agent of your own was trained with. Results are runs of one
            method if their names and settings are equal, and each has its own training seed.

    Raises:
        AgentError: The agent raised an exception, chose an illegal action or overran its budget.
    """
    suite = find_suite(suite)
    request = request_for(suite, num_tasks, seed, split, record)
    with Workers(workers, executor) as pool:
        job = Evaluation(agent, suite, request, name, settings, training_seed)
        list(pool.run([job], lambda: callback and callback(job.tasks_done / request.count)))
    return job.result()


def request_for(
    suite: Suite, num_tasks: int | None, seed: int, split: Split, record: bool | str
) -> Request:
    most = MAX_LANES if one_of("split", split, get_args(Split)) == "train" else suite.num_tasks
    count = suite.num_tasks
    if num_tasks is not None:
        count = whole(f"num_tasks for {suite.name}", num_tasks, 1, most)
    if isinstance(record, str) and record != "states":
        raise ValueError(f'record must be True, False or "states", got {record!r}')
    record = record if isinstance(record, str) else flag("record", record)
    return Request(split, count, whole("seed", seed, 0), record)


class Evaluation(Job):
    """One agent on one suite, checked and ready for `Workers` to play."""

    def __init__(
        self,
        agent: Any,
        suite: Suite,
        request: Request,
        name: str | None = None,
        settings: Mapping[str, Any] | None = None,
        training_seed: int | None = None,
    ) -> None:
        name = name_of(agent) if name is None else name
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"name must be some text, got {name!r}")
        if not isinstance(settings, Mapping | None):
            raise TypeError(f"settings must be a dict, got {settings!r:.60}")
        if training_seed is not None:
            training_seed = whole("training_seed", training_seed, 0)
        self._suite, self._request = suite, request
        source = suite.source(request.split)
        self._agent = described = describe(agent, name, suite, source, request.seed)
        self._fields = described.fields(settings, training_seed)
        plan = suite.plan(Entrant(name, described.agent, described.statistics), request, source)
        super().__init__(name, plan, portable=described.ours and source.is_native, source=source)

    def keep_progress(self, beside: Path) -> ProgressFile:
        """Go on from the batches that the same program has left beside a results file."""
        suite, inputs = self._suite, None
        if not (self._agent.ours and suite.name in SUITES):
            code = self._agent.unscrambled, suite.env
            inputs = current_inputs() | identity.sources(code)
            self.plan = replace(self.plan, play=WithInputs(self.plan.play))
        played = suite.name, suite.description, self.plan.checksum, self._request
        sizes = [len(batch.tasks) for batch in self.plan.batches]
        extent = [getattr(suite, key, None) for key in ("updates", "scored_episodes")]
        agent = self.name, self._fields, self._agent.held
        key = identity.checksum([agent, played, sizes, extent, library_versions()])
        self.resume_from(progress := ProgressFile(beside, key, inputs))
        if inputs is not None and not self._repeats():
            progress.remove()
            self.parts, self.waiting = {}, list(self.plan.batches)
            self.resume_from(progress := ProgressFile(beside, key, inputs))
            progress.changes = ["a finished batch gives other returns now"]
        return progress

    def _repeats(self) -> bool:
        """Whether a stored batch plays as it did. Native code reads files that no one notes."""
        for batch in [each for each in self.plan.batches if each.first in self.parts][:1]:
            with suppress(Exception):  # playing reports the agent's faults
                returns = self.plan.play(batch)["returns"]
                return np.array_equal(returns, self.parts[batch.first]["returns"])
            return False
        return True

    def result(self) -> Result:
        """Once it has been played. Raises what went wrong, if anything did."""
        self.source.close()
        if self.error is not None:
            raise self.error
        suite, request = self._suite, self._request
        parts = [self.parts.pop(first) for first in sorted(self.parts)]
        parts = [{name: part[name] for name in part if name != INPUTS} for part in parts]
        values = self.plan.conclude(joined(parts) if parts else {})
        steps = {key: values.pop(key) for key in _OF_TRAJECTORIES if key in values}
        values |= self._fields | self._agent.checksums()
        values |= {
            "agent": self.name,
            "suite": suite.name,
            "kind": suite.kind,
            "description": suite.description,
            "env_id": suite.env_id,
            "split": request.split,
            "seed": request.seed,
            "tasks_checksum": self.plan.checksum,
            "suite_size": None if request.split == "train" else suite.num_tasks,
            "versions": library_versions(),
        }
        if values.get("held_out") is False:
            values["notes"] = (*values.get("notes", ()), NOT_HELD_OUT)
        if request.record:
            arguments = {key: v for key, value in suite.env_args.items() for v in as_scalar(value)}
            metadata = {key: values[key] for key in (*_METADATA, "settings", "versions")}
            values["trajectories"] = Trajectories(
                **steps, metadata=metadata | {"env_args": arguments}
            )
        return Result(**values)
