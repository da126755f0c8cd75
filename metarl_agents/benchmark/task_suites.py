"""Suites of tasks: the total of a whole trial, or the return after a budget for adapting."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np

from metarl_agents.baselines import Baseline, tuned_settings
from metarl_agents.benchmark import adaptation, references, trials
from metarl_agents.benchmark.digests import held_out
from metarl_agents.benchmark.env_suite import Suite, in_words
from metarl_agents.benchmark.estimates import task_estimates
from metarl_agents.benchmark.meters import RETURN
from metarl_agents.benchmark.plans import UNTRAINED, Arrays, Batch, Entrant, Plan, Request, batches
from metarl_agents.benchmark.recording import check_history, row_size, task_arrays
from metarl_agents.benchmark.task_envs import SuiteEnvs
from metarl_agents.interface import Learner, MakesPlayers, MakesTeam, meets
from metarl_agents.registry import ALGORITHMS
from metarl_agents.results.records import Kind, Split
from metarl_agents.results.statistics import Floats
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.tasks import horizon_of
from metarl_envs.checks import fits, one_of, whole
from metarl_envs.exact import Strategy
from metarl_envs.limits import MAX_ENTRIES, MAX_LANES
from metarl_envs.streams import generator

SCORED_EPISODES = 20

_TASKS, _RANDOM = references.LastAnswer(), references.LastAnswer()

Work = tuple[list[Batch], Callable[[Batch], Arrays]]


class _Drawn(NamedTuple):
    """The tasks played, and the expected returns (tasks,) of one episode on each."""

    tasks: Any
    checksum: str
    optimal: Floats | None
    random: Floats
    sampled: bool
    """Whether `random` was played, rather than stated."""
    held_out: bool | None


@dataclass(frozen=True, kw_only=True)
class TaskSuite(Suite):
    """Fixed tasks for testing and for validation; of an env without tasks, fixed seeds."""

    episodes: int

    def __post_init__(self) -> None:
        super().__post_init__()
        fits("the returns", whole("episodes", self.episodes, 1, MAX_LANES) * self.num_tasks)

    def tasks(self, split: Split = "test") -> Any:
        """All the suite's tasks. Those of a built-in suite must match their pinned checksum."""
        request = Request(one_of("split", split, get_args(Split)), self.num_tasks, 0)
        return self._tasks(self.source(split), request)

    def untrained(self, seed: int) -> Any:
        """MAML with its defaults for the env; on a built-in suite, with one tuned step size."""
        algorithm, env = ALGORITHMS["maml"], self.make_training_env()
        config = algorithm.config.for_env(env, seed=seed, **tuned_settings(self.name, UNTRAINED))
        return algorithm.make(EnvSource.of(env), config, {})

    def _tasks(self, source: EnvSource, request: Request) -> Any:
        if request.split == "train":  # as many as are asked for, and others for each seed
            return _draw_tasks(source, request.count, "train", request.seed)
        tasks = _draw_tasks(source, self.num_tasks, request.split, 0)
        if hasattr(tasks, "checksum"):
            self._check_pinned(request.split, tasks.checksum())
        return tasks[: request.count]

    def _held_out(self, source: EnvSource, split: Split) -> bool | None:
        if split == "train":
            return None
        count = min(self.num_tasks, 250) if source.is_native else self.num_tasks
        tasks = _draw_tasks(source, count, split, 0)
        with closing(self.source("train")) as training:
            return held_out(tasks, lambda count, seed: _draw_tasks(training, count, "train", seed))

    def _drawn(self, source: EnvSource, request: Request) -> _Drawn:
        envs = SuiteEnvs(source, self.metric, self.reduce)

        def draw() -> _Drawn:
            apart = self._held_out(source, request.split)  # first: an env may keep its last draw
            tasks = self._tasks(source, request)
            checksum = references.checksum_of(tasks, envs)
            optimal = references.optimal_values(self.optimal, tasks, envs)
            # Without an optimum there is no score, and uniform play is only a rough landmark.
            episodes = 1 if optimal is None else SCORED_EPISODES
            uniform = partial(references.uniform_values, tasks, envs, episodes, self.num_tasks)
            random = uniform() if envs.native else _RANDOM.get((self, checksum), uniform)
            sampled = envs.stated("uniform_values", tasks[:1]) is None
            return _Drawn(tasks, checksum, optimal, random, sampled, apart)

        if not (envs.native and isinstance(self.env, str)):  # anything else may have changed
            return draw()
        seed = request.seed if request.split == "train" else 0
        key = self, request.split, request.count, seed, type(source.env.distribution)
        return _TASKS.get(key, draw)  # type: ignore[no-any-return]

    def _trials(
        self, entrant: Entrant, request: Request, envs: SuiteEnvs, tasks: Any, episodes: int
    ) -> Work:
        """For an agent that learns as it acts."""
        agent, batched = entrant.agent, getattr(entrant.agent, "batched", False)
        told = getattr(agent, "needs_tasks" if isinstance(agent, Baseline) else "sees_task", False)
        if meets(agent, MakesPlayers):
            agent, batched = partial(_player, agent), True
        _check_is_factory(agent, entrant.name, self.name)
        prior = self._prior(envs, envs.source if told or not self.shifted else self.source("train"))
        spec = envs.spec(self.name, episodes, None, prior)
        entries = (spec.horizon or 1) * int(np.prod(spec.observation_space.shape or 1))
        if request.record:
            size = row_size(spec.observation_space)
            check_history(len(tasks) * spec.episodes * (spec.horizon or 1) * size)
        by_means = self.kind == "adaptation" and envs.has_mean_rewards(tasks)
        noiseless = range(0, episodes if by_means else 0, self.episodes)
        play = trials.Trials(entrant.name, agent, spec, envs, request, noiseless, told)
        if not batched:
            size = envs.batch_size(tasks, trials.PLAIN_BATCH, 1, self.num_tasks, at_once=False)
            return batches(tasks, size, least=1), play.one_by_one
        # An oracle's table of actions, for every step and state of its tasks, must fit.
        most = min(trials.BATCH, MAX_ENTRIES // entries) if told else trials.BATCH
        size = envs.batch_size(tasks, most, 1, self.num_tasks)
        return batches(tasks, size), play.in_lockstep

    def _prior(self, envs: SuiteEnvs, training: EnvSource) -> Any:
        ours, theirs = envs.source.env, training.env
        for space in ("observation_space", "action_space"):
            if getattr(ours, space).shape != getattr(theirs, space).shape or (
                space == "action_space" and ours.action_space != theirs.action_space
            ):
                raise ValueError(
                    f"{self.name} trains with the {space} {getattr(theirs, space)} and tests with"
                    f" {getattr(ours, space)}; a shift may change the tasks, but not the spaces"
                )
        return theirs.distribution if envs.native and training.is_native else None

    def _fields(
        self, drawn: _Drawn, returns: Floats, curves: Floats, steps: Arrays, *notes: str
    ) -> dict[str, Any]:
        """Of a result. `returns` (tasks, episodes) are scored, and `steps` were recorded."""
        if self.shifted:
            trained_on = in_words(*self._given(training=True))
            prior = f"the prior that agents are given is that of {trained_on}"
            notes += (f"The tasks are shifted: {prior}.",)
        optimal = None if drawn.optimal is None else returns.shape[1] * drawn.optimal
        random = returns.shape[1] * drawn.random
        estimates = task_estimates(returns, curves, optimal, random, sampled_random=drawn.sampled)
        tasks = task_arrays(drawn.tasks) if "observations" in steps else {}
        return {**estimates, "notes": notes, "tasks": tasks, "held_out": drawn.held_out, **steps}


def _draw_tasks(source: EnvSource, count: int, split: str, seed: int) -> Any:
    """The same tasks whenever it is asked, and others for each split."""
    if source.is_native:
        return source.env.sample_tasks(count, seed=seed, split=split)
    return source.sample_tasks(count, generator(seed, "suite tasks", split), split, apart=False)


def _player(agent: MakesPlayers, spec: Any, rng: np.random.Generator, *tasks: Any) -> Any:
    """Unlike the bound method, a partial of this pickles if `player` is forwarded."""
    return agent.player(spec, rng, *tasks)


def _check_is_factory(agent: Any, name: str, suite: str) -> None:
    if meets(agent, Learner):
        raise ValueError(
            f"{name} is scored after adapting, and {suite} scores something else; use an"
            " adaptation suite, such as mdp-adapt-v0, or give the agent a method player(spec, rng)"
        )
    if meets(agent, MakesTeam) or meets(agent, Strategy):
        raise ValueError(f"{name} is a team, and plays suites of games, not {suite}")
    if not callable(agent):
        raise TypeError(
            f"an agent is built afresh for each task, so give a class or a function that takes"
            f" (spec, rng), not an instance of {type(agent).__name__}"
        )


@dataclass(frozen=True, kw_only=True)
class TrialSuite(TaskSuite):
    """Scores the total reward of all `episodes` on a task: exploring has a price."""

    episodes: int = 1

    kind: ClassVar[Kind] = "trial"

    @property
    def description(self) -> str:
        what = self._metric_in_words("reward")
        return f"total {what} of {self.episodes} episodes on a task of {self._env_in_words()}"

    def plan(self, entrant: Entrant, request: Request, source: EnvSource) -> Plan:
        drawn = self._drawn(source, request)
        envs = SuiteEnvs(source, self.metric, self.reduce, entrant.statistics)
        work = self._trials(entrant, request, envs, drawn.tasks, self.episodes)
        notes = []
        limit = None if self.shifted else envs.stated("bayes_optimal_value", self.episodes)
        if limit is not None:
            notes.append(f"The Bayes-optimal value, the limit without the task, is {limit:.4f}.")

        def conclude(arrays: Arrays) -> dict[str, Any]:
            returns = arrays.pop("returns")
            measure = "total reward" if self.metric == RETURN else f"total {self.metric}"
            return {"measure": measure, **self._fields(drawn, returns, returns, arrays, *notes)}

        return Plan(*work, conclude, drawn.checksum)


@dataclass(frozen=True, kw_only=True)
class AdaptationSuite(TaskSuite):
    """Scores the return of the episode that follows `episodes` free ones and one update."""

    updates: int = 1
    """Returns after 0 to `updates` such rounds make the result's curve."""
    scored_episodes: int = SCORED_EPISODES
    """Of an adapted policy on each task, where it cannot be evaluated exactly."""

    kind: ClassVar[Kind] = "adaptation"

    def __post_init__(self) -> None:
        if self.lanes == Suite.lanes:  # a round's episodes are played side by side
            vars(self).update(lanes=min(max(self.lanes, whole("episodes", self.episodes, 1)), 1024))
        super().__post_init__()
        fits("the returns", whole("updates", self.updates, 1) * self.episodes * self.num_tasks)
        whole("scored_episodes", self.scored_episodes, 1, 1024)

    @property
    def description(self) -> str:
        what, budget = self._metric_in_words("return"), f"{self.episodes} episodes and one update"
        return f"{what} per episode after {budget} on a task of {self._env_in_words()}"

    def plan(self, entrant: Entrant, request: Request, source: EnvSource) -> Plan:
        drawn = self._drawn(source, request)
        envs = SuiteEnvs(source, self.metric, self.reduce, entrant.statistics)
        played = self.updates * self.episodes + 1
        if learner := meets(entrant.agent, Learner):
            work = self._adapt(entrant, request, envs, drawn.tasks)
        else:  # it learns as it acts, and is scored on the very next episode after each round
            work = self._trials(entrant, request, envs, drawn.tasks, played)

        def conclude(arrays: Arrays) -> dict[str, Any]:
            curves = arrays.pop("returns")
            if learner:
                arrays.update({key: arrays[key][0] for key in {"updates", "scored"} & {*arrays}})
            else:
                updates, place = np.divmod(np.arange(played, dtype=np.int32), self.episodes)
                curves = curves[:, :: self.episodes]
                arrays.update({"updates": updates, "scored": place == 0} if request.record else {})
            measure = f"{self.metric} after 1 update".removeprefix(f"{RETURN} ")
            return {"measure": measure, **self._fields(drawn, curves[:, 1:2], curves, arrays)}

        return Plan(*work, conclude, drawn.checksum)

    def _adapt(self, entrant: Entrant, request: Request, envs: SuiteEnvs, tasks: Any) -> Work:
        env = envs.source.env
        steps = self.episodes * (horizon := horizon_of(env) or 1)
        if request.record:
            episodes = self.updates * self.episodes + (self.updates + 1) * self.scored_episodes
            check_history(len(tasks) * episodes * horizon * row_size(env.observation_space))
        most = min(adaptation.MOST_TASKS, adaptation.MOST_STEPS // steps)
        budget = self.episodes, self.updates, self.scored_episodes
        play = adaptation.Adaptations(entrant.name, entrant.agent, envs, request, *budget)
        return batches(tasks, envs.batch_size(tasks, most, self.episodes, self.num_tasks)), play
