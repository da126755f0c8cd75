"""A run in memory: a trainer, its env, its record and its metrics."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import groupby
from typing import Any

import gymnasium as gym
import torch

import metarl_envs
from metarl_agents.registry import Algorithm
from metarl_agents.report.training import curves_png
from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.runs import modules as own_modules
from metarl_agents.runs import pickling
from metarl_agents.runs.behaviour import Behaviour, changes_between
from metarl_agents.runs.counting import Tally, counting_steps
from metarl_agents.runs.environments import behaviours_of, describe_env, other_names
from metarl_agents.runs.generators import GlobalGenerators
from metarl_agents.runs.loans import loans_of
from metarl_agents.runs.metrics import COUNTERS, Metrics, json_numbers
from metarl_agents.runs.record import RunRecord
from metarl_agents.runs.settings import settings_of
from metarl_agents.runs.snapshot import OF_THE_RUN, Snapshot
from metarl_agents.runs.spaces import SpacesOnly, describe_spaces
from metarl_agents.runs.state import put_together, take_apart
from metarl_envs.checks import whole
from metarl_envs.files import library_versions

_SLIM_ROWS = 200


@contextmanager
def torch_threads(count: int = 1) -> Iterator[None]:
    """Run torch on `count` threads, with the CPU as its default device; then as the caller had it.

    These networks are so small that waking a second thread costs more than it saves, and one
    thread adds numbers in the same order whatever the number of cores.
    """
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(whole("threads", count, 1, 1024))
        if torch.empty(0).device.type != "cpu":  # the override slows every call, so only then
            stack.enter_context(torch.device("cpu"))
        yield


def check_device(device: str, name_only: bool = False) -> None:
    try:
        named = torch.device(device)
        if not name_only:
            torch.zeros(1, device=named).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch's, by backend
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {device!r} cannot be used ({reason}); try 'cpu'") from error


class Run:
    """What all agents share, whichever the algorithm. It supplies what a trainer may leave out."""

    def __init__(
        self,
        algorithm: Algorithm,
        record: RunRecord,
        source: EnvSource,
        modules: Mapping[str, Any] | None = None,
    ) -> None:
        self.algorithm, self.source = algorithm, source
        self.config = config = record.config(algorithm)
        if algorithm.built_in:
            check_device(config.device)
        self.record = replace(record, settings=settings_of(config), versions=library_versions())
        self.spaces = describe_spaces(source.env)
        self.metrics = Metrics()
        self.env_steps = self._iteration = 0
        self.summary: dict[str, float | None] | None = None
        self.picture: bytes | None = None
        self.behaviours: list[Behaviour] = []
        self._noted_at: int | None = None
        self._named = replace(record.env)
        self._stored_statistics: running.State = {}
        self._generators: GlobalGenerators | None = None
        if not algorithm.built_in:
            self._generators = GlobalGenerators(config.seed)
            layers = [*running.layers(source.env)]
            self._played = [*map(type, [*layers, metarl_envs.native_vector(layers[-1], 1)])]
        env = source if getattr(algorithm.trainer, "uses_lanes", False) else source.env
        with torch_threads():
            given = own_modules.made(modules or {}, config.seed)
            self.use_modules(given)
            with self._in_trainer():
                self.trainer: Any = algorithm.trainer(env, config, **given)

    def use_modules(self, modules: Mapping[str, Any]) -> None:
        """Record which modules of the user's the trainer has."""
        self.record = replace(self.record, **own_modules.labelled(self.algorithm, modules))
        self._loans = loans_of(modules)

    def check_weights(self) -> None:
        """Refuse to go on with a module that another run has overwritten."""
        for loan in self._loans:
            loan.check()

    @contextmanager
    def _writing_weights(self) -> Iterator[None]:
        with ExitStack() as stack:
            for loan in self._loans:
                stack.enter_context(loan.writing())
            yield

    @property
    def iteration(self) -> int:
        return int(self.trainer.iteration) if self.algorithm.built_in else self._iteration

    @property
    def finished(self) -> bool:
        """Whether `config.iterations` are done, or the algorithm's own stop is met."""
        own = getattr(self.trainer, "finished", False)
        return bool(own() if callable(own) else own) or self.iteration >= self.config.iterations

    def reached(self, stop_at: int | None, env_steps: int | None) -> bool:
        """Whether either limit is met; with neither, whether the run is finished."""
        limits = [(self.iteration, stop_at), (self.env_steps, env_steps)]
        met = [done >= limit for done, limit in limits if limit is not None]
        return any(met) if met else self.finished

    @property
    def curves(self) -> tuple[str, ...]:
        first = self.metrics[0] if self.metrics else {}
        named = getattr(self.trainer, "curves", None)
        return tuple(named or (key for key in first if key not in COUNTERS))

    def statistics(self) -> running.State:
        """The env's running statistics; those of the folder, if the env is not there."""
        absent = isinstance(self.source.env, SpacesOnly)
        return dict(self._stored_statistics) if absent else self.source.state_dict()

    def note_behaviour(self) -> None:
        """Find out what the env is now. It may have been changed since the run was made."""
        if not isinstance(self.source.env, SpacesOnly):
            named = describe_env(self.source.env)
            if other_names(self._named, named):
                self.record, self._named = replace(self.record, env=named), named
        now = behaviours_of(self.record.env, self.source)
        if not self.behaviours or (now and not self.iteration):
            self.behaviours = now
        elif changes_between(self.behaviours, now):
            self.behaviours = [self.behaviours[0], *now]
        self._noted_at = self.iteration

    def known_behaviours(self) -> list[Behaviour]:
        """Those of the env that it has been trained on. They are looked for only when needed."""
        if self._noted_at != self.iteration:
            self.note_behaviour()
        return self.behaviours

    @contextmanager
    def playing(self, env: Any) -> Iterator[None]:
        """Around the agent's play on an env of the caller's, which gets the run's statistics.

        It has them afterwards too, so that an adapted policy sees what it was trained to see.
        """
        with torch_threads(), ExitStack() as stack:
            if isinstance(env, gym.Env):
                ours, theirs = self.statistics(), running.read(env)
                if not getattr(self.trainer, "reads_rewards", False):  # their scale is then free
                    ours = {k: v for k, v in ours.items() if k in theirs or k.startswith("obs")}
                running.write(env, theirs | ours)
                stack.enter_context(running.kept(env))
            yield

    @contextmanager
    def _in_trainer(self, advance: bool = True) -> Iterator[Tally]:
        """Around a call of the trainer. Ours count their steps and use no global generator."""
        if self._generators is None:
            yield Tally()
            return
        generators = self._generators.in_use(advance)
        with generators, self.source.lent(), counting_steps(self._played) as tally:
            yield tally

    def step(self) -> dict[str, Any]:
        """Train one iteration and log it."""
        before, statistics = self.source.steps, self.source.state_dict()
        try:
            with self._writing_weights(), self._in_trainer() as tally, torch.enable_grad():
                values = json_numbers(f"{self.algorithm.title}.step", self.trainer.step())
        except BaseException:
            self.source.load_state_dict(statistics)
            raise
        counted = self.env_steps + self.source.steps - before + tally.steps
        self.env_steps = int(values.pop("env_steps", None) or counted)
        self._iteration += 1
        values.pop("iteration", None)
        row = {"iteration": self.iteration, "env_steps": self.env_steps, **values}
        self.metrics.append(row)
        self.summary = self.picture = None
        return row

    def scores(self) -> dict[str, Any]:
        """The trainer's summary, or else its last metrics. Scoring changes nothing in the run."""
        self.check_weights()
        if not hasattr(self.trainer, "summary"):
            last = self.metrics[-1] if self.metrics else {}
            return {key: value for key, value in last.items() if key not in COUNTERS}
        with running.kept(self.source.env), self._in_trainer(advance=False):
            scores: dict[str, Any] = self.trainer.summary()
        return scores

    def conclude(self) -> None:
        """Score the agent and draw its learning curves, unless that is done already."""
        if self.summary is None:
            self.summary = json_numbers(f"{self.algorithm.title}.summary", self.scores())
        if self.picture is None:
            title = f"{self.algorithm.title} on {self.record.env.id}"
            self.picture = curves_png(self.metrics, self.curves, title)

    def snapshot(self, slim: bool = False) -> Snapshot:
        """The run as it stands; `slim` keeps what acting needs, and a sample of the metrics."""
        self.check_weights()
        state = self.trainer.state_dict()
        if slim and (left_out := tuple(getattr(self.trainer, "training_only", ()))):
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
            spaces=self.spaces,
            behaviours=self.behaviours,
            arrays={**arrays, **own_arrays},
            values=values | own_values,
            metrics=self.metrics.thinned(_SLIM_ROWS) if slim else self.metrics,
            curves=self.curves,
            summary=self.summary,
            picture=None if slim else self.picture,
        )

    def restore(self, snapshot: Snapshot) -> None:
        """Take over a stored run's state and history, under this run's own settings."""
        try:
            with torch_threads(), self._writing_weights(), self._in_trainer():
                state = put_together(snapshot.values, snapshot.arrays)
                own = state.pop(OF_THE_RUN, {})
                if snapshot.version == 1:
                    state = getattr(self.trainer, "state_from_format_1", dict)(state)
                self.trainer.load_state_dict(state)
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"the checkpoint does not fit its settings: {error}") from error
        self._stored_statistics = own.get("statistics", {})
        if self._stored_statistics and not isinstance(self.source.env, SpacesOnly):
            self.source.load_state_dict(self._stored_statistics)
        if self._generators is not None:
            self._generators.state = own.get("generators") or None
        ours = {key: getattr(self.record, key) for key in ("settings", "modules", "lanes")}
        codes = f"{snapshot.record.code or ''} {self.record.code or ''}".split()
        ours["code"] = " ".join(code for code, _ in groupby(codes)) or None  # each that it ran
        self.record = replace(snapshot.record, **ours)
        self._iteration, self.env_steps = snapshot.iteration, snapshot.env_steps
        self.behaviours = snapshot.behaviours or self.behaviours
        self._noted_at = snapshot.iteration if snapshot.version > 1 else None
        self.metrics = Metrics(snapshot.metrics.lines)
        self.summary, self.picture = snapshot.summary, snapshot.picture

    def __getstate__(self) -> bytes:
        return pickling.dumps(self.source, vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickling.loads(state))
