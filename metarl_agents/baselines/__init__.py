"""Classical agents to compare with, batched over tasks, in NumPy.

`BASELINES` is the one table of them. Importing it loads no agent, so listing them is quick.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from gymnasium.spaces import Box

from metarl_agents.baselines.kinds import kinds_of_distribution, kinds_of_env, kinds_of_rules
from metarl_envs.checks import known_keys, one_of, whole
from metarl_envs.exact.protocol_search import can_search
from metarl_envs.files import read_json

if TYPE_CHECKING:
    import numpy as np

    from metarl_agents.interface import Agent, Spec
    from metarl_envs import SwitchRules
    from metarl_envs.exact import Strategy
    from metarl_envs.tasks.records import Tasks

SETTINGS = Path(__file__).with_name("settings.json")


def tuned_settings(suite: str, name: str) -> dict[str, float]:
    """What `python -m benchmarks tune` chose for a baseline or the control; often nothing."""
    return dict(read_json(SETTINGS)["suites"].get(suite, {}).get(name, {}))


@dataclass(frozen=True)
class Baseline:
    """A batched agent factory that picks the class and the tuned settings for each suite."""

    name: str
    description: str
    builders: Mapping[str, str]
    """For each kind of suite that it fits (see `kinds.py`), `module:name` in `metarl_agents`."""
    needs_tasks: bool = False
    settings: Mapping[str, float] = field(default_factory=dict)
    """These take the place of the tuned ones."""
    only_if: Callable[[Any], bool] | None = None
    """A further test of an env of those kinds."""

    batched: ClassVar[bool] = True

    def settings_on(self, env: Any, suite: str = "") -> dict[str, Any]:
        """Every setting as it plays there: the defaults, under those tuned, under those given."""
        return self._builder(kinds_of_env(env), suite).keywords

    def __call__(self, spec: Spec, rng: np.random.Generator, tasks: Tasks | None = None) -> Agent:
        """Build the agent for `spec.num_tasks` tasks; only the oracle is handed `tasks`."""
        if spec.num_tasks is None:
            raise ValueError(f"{self.name} is batched: its spec needs num_tasks")
        whole("spec.num_tasks", spec.num_tasks, 1)
        if self.needs_tasks != (tasks is not None):
            need = "needs the tasks" if self.needs_tasks else "must not be given the tasks"
            raise ValueError(f"{self.name} {need}")
        builder = self._builder(kinds_of_distribution(spec.distribution), spec.suite)
        agent: Agent = builder(spec, rng, tasks) if self.needs_tasks else builder(spec, rng)
        return agent

    def team_for(self, env: Any, rng: np.random.Generator) -> Strategy:
        """Build the team for a game, given as a PettingZoo Parallel env."""
        kinds = kinds_of_env(env)
        scripted = self.builders.keys() & kinds[:-1]
        team: Strategy = self._builder(kinds)(*((env.rules,) if scripted else (env, rng)))
        return team

    def strategy(self, rules: SwitchRules) -> Strategy:
        """Build the scripted team for a game of ours, from its rules alone."""
        strategy: Strategy = self._builder(kinds_of_rules(rules)[:-1])(rules)
        return strategy

    def _builder(self, kinds: Sequence[str], suite: str = "") -> partial[Any]:
        """That for the first of `kinds` that it has one for, with all its settings filled in."""
        kind = next((kind for kind in kinds if kind in self.builders), None)
        if kind is None:
            sure = [row for row in BASELINES.values() if row.only_if is None]
            others = ", ".join(row.name for row in sure if row.builders.keys() & kinds)
            which = next(iter(kinds), "such")
            raise ValueError(f"{self.name} does not play {which} suites; these do: {others}")
        builder = resolve_name(f"metarl_agents.{self.builders[kind]}")
        parameters = inspect.signature(builder).parameters.values()
        defaults = {arg.name: arg.default for arg in parameters if arg.kind is arg.KEYWORD_ONLY}
        if self.settings and not defaults:
            raise ValueError(f"{self.name} has no settings, got {', '.join(self.settings)}")
        known_keys(f"setting of {self.name}", self.settings, defaults)
        tuned = tuned_settings(suite, self.name) if defaults else {}  # it reads a file
        return partial(builder, **{**defaults, **tuned, **self.settings})


def fitting(env: Any) -> list[str]:
    """The names of the baselines that play this Gymnasium or PettingZoo env."""
    kinds = kinds_of_env(env)
    rows = (row for row in BASELINES.values() if row.builders.keys() & kinds)
    return [row.name for row in rows if row.only_if is None or row.only_if(env)]


def baseline(name: str, **settings: float) -> Baseline:
    """Look a baseline up by name, to pass to `evaluate` with settings of your own."""
    return replace(BASELINES[one_of("baseline", name, BASELINES)], settings=settings)


def _is_continuous(env: Any) -> bool:
    return isinstance(env.action_space, Box)


def _has_switch(env: Any) -> bool:
    return bool(env.rules.message_bits)


def _can_be_searched(env: Any) -> bool:
    return can_search(env.rules)


_ROWS = (
    Baseline(
        "random",
        "uniform actions",
        {"task": "baselines.uniform:Uniform", "game": "baselines.uniform:UniformTeam"},
    ),
    Baseline(
        "still", "the zero action", {"task": "baselines.uniform:Still"}, only_if=_is_continuous
    ),
    Baseline(
        "oracle",
        "is told the task and plays it optimally",
        {"solved": "baselines.oracle:Oracle"},
        needs_tasks=True,
    ),
    Baseline(
        "greedy",
        "acts on the posterior mean",
        {"bandit": "baselines.bandit:greedy", "mdp": "baselines.tabular:greedy"},
    ),
    Baseline(
        "epsilon-greedy",
        "greedy, with a share of uniform actions",
        {"bandit": "baselines.bandit:epsilon_greedy", "mdp": "baselines.tabular:epsilon_greedy"},
    ),
    Baseline("ucb1", "upper confidence bounds", {"bandit": "baselines.bandit:ucb1"}),
    Baseline(
        "thompson", "the best arm of a posterior sample", {"bandit": "baselines.bandit:thompson"}
    ),
    Baseline(
        "optimistic-thompson",
        "Thompson sampling on the likeliest of several samples",
        {"bandit": "baselines.bandit:optimistic_thompson"},
    ),
    Baseline("gittins", "the Gittins index", {"bandit": "baselines.bandit:gittins"}),
    Baseline("psrl", "plans in a posterior sample", {"mdp": "baselines.tabular:psrl"}),
    Baseline(
        "opsrl", "optimistic over several posterior samples", {"mdp": "baselines.tabular:opsrl"}
    ),
    Baseline(
        "ucrl2", "plans in the best MDP of a confidence set", {"mdp": "baselines.tabular:ucrl2"}
    ),
    Baseline("beb", "greedy, with a bonus of 1 / (1 + visits)", {"mdp": "baselines.tabular:beb"}),
    Baseline(
        "bayes-index",
        "values information by the time left to use it",
        {"bandit": "baselines.bandit:bayes_index", "mdp": "baselines.tabular:bayes_index"},
    ),
    Baseline(
        "posterior-sampling",
        "heads for a hidden place drawn from the posterior",
        {"hidden-place": "baselines.searching:PosteriorSampling"},
    ),
    Baseline(
        "bayes-optimal",
        "the best search for a hidden goal",
        {"best-route": "baselines.searching:BayesOptimal"},
    ),
    Baseline(
        "silent", "a scripted team that says nothing", {"scripted game": "baselines.teams:silent"}
    ),
    Baseline("optimal", "a team with a perfect code", {"solved game": "baselines.teams:optimal"}),
    Baseline(
        "all-seeing",
        "a scripted team that is shown the whole state",
        {"observable game": "baselines.teams:all_seeing"},
    ),
    Baseline("last-day", "tells on the last day", {"riddle": "riddle.baselines:LastDay"}),
    Baseline(
        "parity",
        "counts first visits on the switch, and tells on the last day if the parity fits",
        {"riddle": "riddle.baselines:Parity"},
        only_if=_has_switch,
    ),
    Baseline(
        "best-known",
        "the best protocol found by search",
        {"riddle": "riddle.baselines:best_known"},
        only_if=_can_be_searched,
    ),
)

BASELINES: dict[str, Baseline] = {row.name: row for row in _ROWS}
