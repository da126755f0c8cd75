"""A run in memory: what an agent has done so far, and the record of how."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import gymnasium as gym
import torch

import metarl_envs
from metarl_agents import identity
from metarl_agents.legacy.runs import upgrade_state
from metarl_agents.registry import Algorithm
from metarl_agents.report.training import curves_png
from metarl_agents.rl import running
from metarl_agents.runs import modules as own_modules
from metarl_agents.runs import provenance
from metarl_agents.runs.counting import Tally, counting_steps
from metarl_agents.runs.description import describe_run, valued_layers
from metarl_agents.runs.generators import GlobalGenerators
from metarl_agents.runs.hardware import check_device, torch_threads
from metarl_agents.runs.metrics import COUNTERS, Metrics, json_numbers
from metarl_agents.runs.record import FORMAT_VERSION, RunRecord
from metarl_agents.runs.settings import LENGTHS, settings_of
from metarl_agents.runs.snapshot import OF_THE_RUN, Snapshot
from metarl_agents.runs.spaces import SpacesOnly, describe_spaces
from metarl_agents.runs.state import check_modules_saved, put_together, take_apart
from metarl_agents.runs.statistics import lend_statistics

_SLIM_ROWS = 200


class Run:
    """The counters, metrics and record of an `Agent`, and every call that changes them."""

    def __init__(self, agent: Any, algorithm: Algorithm, modules: Mapping[str, Any]) -> None:
        self.algorithm, self.source, self.config = algorithm, agent.source, agent.config
        if algorithm.parent is not None:
            check_device(self.config.device)
        self.metrics = Metrics()
        self.env_steps = self.iteration = 0
        self.summary: dict[str, float | None] | None = None
        self.picture: bytes | None = None
        self.default_limit: int | None = None
        """The env steps to train for, if they were given to an algorithm without that setting."""
        self.planned: RunRecord | None = None
        """The record, if a sweep has made it: a worker has not the user's files."""
        self.busy = False
        self._modules, self._arguments = dict(modules), identity.Checksums()
        self._stored_statistics: running.State = {}
        self._trained_here = False
        # Our algorithms use no global generator, and play only through the env layer.
        self._generators = None if algorithm.built_in else GlobalGenerators(self.config.seed)
        self._counted: list[type] = []
        if algorithm.parent is None:
            played = [*running.layers(self.source.env)]
            self._counted = [*map(type, [*played, metarl_envs.native_vector(played[-1], 1)])]
        self.attach(agent)
        self.record = self.describe()
        self.history = [self.record]
        """A record for each env and settings that it has had."""

    def attach(self, agent: Any) -> None:
        self._agent = weakref.ref(agent)  # so that an agent's workers end as soon as it is dropped
        self._weights_left: dict[str, str] = {}
        self.claim_modules()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_agent"}

    @property
    def agent(self) -> Any:
        return self._agent()

    # Its identity.

    def describe(self) -> RunRecord:
        """The record of a run that would begin now, with the env and the code as they are."""
        record = self.planned or describe_run(
            self.algorithm, self.source, self.config, self._modules
        )
        return replace(record, checksums=record.checksums | self._arguments)

    def follow(self, record: RunRecord) -> None:
        self.planned = record
        self.record = self.describe()
        self.history = [self.record]

    def note_arguments(self, checksums: identity.Checksums) -> None:
        self._arguments = checksums
        self.record = replace(self.record, checksums=self.record.checksums | self._arguments)

    def use_modules(self, modules: Mapping[str, Any]) -> None:
        self._modules |= modules
        self.claim_modules()
        self.adopt(self.describe())

    def claim_modules(self) -> None:
        own_modules.claim(self._modules, self._weights_left)

    def adopt(self, now: RunRecord) -> None:
        self.record = provenance.adopted(self.record, now, self.algorithm, self.iteration)
        if self.history[-1].changes(self.record, self.algorithm, doubts=False):
            self.history.append(self.record)

    def method(self) -> dict[str, Any]:
        """See `Agent.method`."""
        self.claim_modules()
        method, (stop_at, env_steps) = self.record.method(self.algorithm), self.record.limits
        as_planned = self.reached(None, None) and stop_at is None
        if env_steps is not None and self.env_steps >= env_steps:  # iterations vary with the seed
            method["trained for"] = f"{env_steps} env steps"
        elif not as_planned and self.iteration != self.config.iterations:
            method["trained for"] = f"{self.iteration} iterations"
        return method

    # Its length.

    def length(self) -> tuple[int | None, int | None]:
        """In env steps and in iterations. The first to be reached ends the run."""
        env_steps, iterations = (getattr(self.config, key, None) for key in LENGTHS)
        if env_steps is None and iterations is None:
            env_steps = self.agent.default_env_steps()
        return env_steps, iterations

    def progress(self, stop_at: int | None = None, env_steps: int | None = None) -> float:
        """The share that is done of the nearer limit; with neither, of the run's length."""
        if stop_at is None and env_steps is None:
            if not self.iteration:  # the default length may have to be measured first
                return float(0 in (getattr(self.config, key, None) for key in LENGTHS))
            env_steps, stop_at = self.length()
        pairs = (self.iteration, stop_at), (self.env_steps, env_steps)
        return max(done / end if done < end else 1.0 for done, end in pairs if end is not None)

    def reached(self, stop_at: int | None, env_steps: int | None) -> bool:
        """Whether either limit is met; with neither, whether the run is at its end or solved."""
        solved = stop_at is None and env_steps is None and self.agent.solved
        return solved or self.progress(stop_at, env_steps) == 1

    # Calls of the agent.

    def statistics(self) -> running.State:
        """The env's running statistics; those of the folder, if the env is not there."""
        absent = isinstance(self.source.env, SpacesOnly)
        return dict(self._stored_statistics) if absent else self.source.state_dict()

    @contextmanager
    def in_play(self, env: Any = None) -> Iterator[None]:
        """What changes in the env and the modules meanwhile is their state, not their identity."""
        envs = [each for each in (self.source.env, env) if each is not None]
        things = [layer for each in envs for layer in valued_layers(each)]
        with identity.in_play([*things, *own_modules.layers_of(self._modules)]):
            yield

    @contextmanager
    def acting(self, env: Any = None) -> Iterator[None]:
        """Around the agent's play on an env of the caller's, which gets the run's statistics."""
        self.claim_modules()
        with torch_threads(), ExitStack() as stack:
            if isinstance(env, gym.Env):
                stack.enter_context(self.in_play(env))
            reads_rewards = getattr(self.algorithm.trainer, "reads_rewards", False)
            stack.enter_context(lend_statistics(self.statistics(), env, reads_rewards))
            yield

    @contextmanager
    def calling(self, advance: bool = True) -> Iterator[Tally]:
        """Around a call of the algorithm's own methods."""
        self.claim_modules()
        with ExitStack() as stack:
            stack.callback(setattr, self, "busy", self.busy)
            tally, nested, self.busy = Tally(), self.busy, True
            if self._generators is not None and not nested:
                stack.enter_context(self._generators.in_use(advance))
                stack.enter_context(self.source.lent())
                tally = stack.enter_context(counting_steps(self._counted))
            yield tally

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """Play that changes nothing in the run."""
        with torch_threads(), self.in_play(), running.kept(self.source.env), self.calling(False):
            yield

    def begin_training(self) -> None:
        if not isinstance(self.source.env, SpacesOnly):
            self.adopt(self.describe())
        if self.algorithm.parent is not None and not self.algorithm.built_in:
            check_modules_saved(self.agent)
        self._trained_here = True

    def step(self) -> dict[str, Any]:
        """Train one iteration and log it."""
        before, statistics = self.source.steps, self.source.state_dict()
        try:
            with self.calling() as tally, torch.enable_grad():
                values = json_numbers(f"{self.algorithm.title}.step", self.agent.step())
        except BaseException:
            self.source.load_state_dict(statistics)
            raise
        counted = self.env_steps + self.source.steps - before + tally.steps
        self.env_steps = int(values.pop("env_steps", None) or counted)
        self.iteration += 1
        values.pop("iteration", None)
        row = {"iteration": self.iteration, "env_steps": self.env_steps, **values}
        self.metrics.append(row)
        self.summary = self.picture = None
        return row

    @property
    def curves(self) -> tuple[str, ...]:
        first = self.metrics[0] if self.metrics else {}
        return tuple(self.agent.curves or (key for key in first if key not in COUNTERS))

    def conclude(self) -> None:
        """Score the agent and draw its learning curves, unless that is done already."""
        if self.summary is None:
            with self.scoring():
                self.summary = json_numbers(f"{self.algorithm.title}.summary", self.agent.summary())
        if self.picture is None:
            title = f"{self.algorithm.title} on {self.record.env.id}"
            self.picture = curves_png(self.metrics, self.curves, title)

    def snapshot(self, slim: bool = False) -> Snapshot:
        """The run as it stands; `slim` keeps what acting needs, and a sample of the metrics."""
        self.claim_modules()
        if self._trained_here:
            self.record = provenance.with_later_imports(self.record)
        state = self.agent.state_dict()
        if slim and (left_out := tuple(getattr(self.agent.trainer, "training_only", ()))):
            state = {key: value for key, value in state.items() if not key.startswith(left_out)}
        own = {"statistics": self.statistics()}
        if self._generators is not None:
            own["generators"] = self._generators.state or {}
        values, arrays = take_apart(state)
        own_values, own_arrays = take_apart({OF_THE_RUN: own})
        return Snapshot(
            record=self.record,
            iteration=self.iteration,
            env_steps=self.env_steps,
            spaces=describe_spaces(self.source.env),
            arrays={**arrays, **own_arrays},
            values=values | own_values,
            metrics=self.metrics.thinned(_SLIM_ROWS) if slim else self.metrics,
            curves=self.curves,
            summary=self.summary,
            picture=None if slim else self.picture,
        )

    def restore(self, snapshot: Snapshot) -> None:
        """Take over a stored run's state, metrics and record."""
        stored, before = snapshot.record, (self.iteration, self.env_steps)
        self.iteration, self.env_steps = snapshot.iteration, snapshot.env_steps
        try:
            with torch_threads(), self.in_play(), self.calling():
                state = put_together(snapshot.values, snapshot.arrays)
                own = state.pop(OF_THE_RUN, {})
                if (version := stored.format_version) < FORMAT_VERSION:
                    state = upgrade_state(
                        self.algorithm, self.agent, state, stored.settings, version
                    )
                self.agent.load_state_dict(state)
        except (KeyError, RuntimeError, ValueError) as error:
            self.iteration, self.env_steps = before
            raise ValueError(f"the checkpoint does not fit its settings: {error}") from error
        self._stored_statistics = own.get("statistics", {})
        if self._stored_statistics and not isinstance(self.source.env, SpacesOnly):
            with self.in_play():
                self.source.load_state_dict(self._stored_statistics)
        if self._generators is not None:
            self._generators.state = own.get("generators") or None
        settings = settings_of(stored.config(self.algorithm))
        self.record = replace(stored, settings=settings, format_version=FORMAT_VERSION)
        self.history.append(self.record)
        self.metrics = Metrics(snapshot.metrics.lines)
        self.summary, self.picture = snapshot.summary, snapshot.picture
