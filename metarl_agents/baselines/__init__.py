"""Classical agents to compare with, batched over tasks, in NumPy.

`BASELINES` is the one table of them. Importing it loads no agent, so listing them is quick.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from metarl_envs import TabularDynamics
from metarl_envs.checks import known_keys, one_of
from metarl_envs.files import read_json

if TYPE_CHECKING:
    import numpy as np

    from metarl_agents.interface import Agent, Spec
    from metarl_envs import SwitchRules
    from metarl_envs.exact import Strategy
    from metarl_envs.tasks.records import Tasks

SETTINGS = Path(__file__).with_name("settings.json")


def kind_of(distribution: Any) -> str:
    """Which baselines fit: "bandit" (0 or 1 rewards, single pulls), "mdp" or "navigation"."""
    dynamics = distribution.dynamics()
    if not isinstance(dynamics, TabularDynamics):
        return "navigation"
    is_bandit = dynamics.bernoulli and dynamics.num_states == 1 and dynamics.horizon == 1
    return "bandit" if is_bandit else "mdp"


def tuned_settings(suite: str, name: str) -> dict[str, float]:
    """What benchmarks/tune_baselines.py chose for a baseline; empty where it tuned nothing."""
    return dict(read_json(SETTINGS)["suites"].get(suite, {}).get(name, {}))


@dataclass(frozen=True)
class Baseline:
    """A batched agent factory that picks the class and the tuned settings for each suite."""

    name: str
    description: str
    builders: Mapping[str, str]
    """For each kind of suite that it fits, `module:name` inside this package."""
    needs_tasks: bool = False
    settings: Mapping[str, float] = field(default_factory=dict)
    """These take the place of the tuned ones."""

    batched: ClassVar[bool] = True

    @property
    def kinds(self) -> frozenset[str]:
        """The kinds of suite that it fits, of "bandit", "mdp", "navigation" and "riddle"."""
        return frozenset(self.builders)

    def with_settings(self, **settings: float) -> Baseline:
        """The same baseline with some settings chosen by the caller."""
        return replace(self, settings={**self.settings, **settings})

    def __call__(self, spec: Spec, rng: np.random.Generator, tasks: Tasks | None = None) -> Agent:
        """Build the agent for `spec.num_tasks` tasks; only the oracle is handed `tasks`."""
        if spec.num_tasks is None or spec.distribution is None:
            raise ValueError(f"{self.name} is batched: its spec needs num_tasks and distribution")
        if self.needs_tasks != (tasks is not None):
            need = "needs the tasks" if self.needs_tasks else "must not be given the tasks"
            raise ValueError(f"{self.name} {need}")
        builder = self._builder(kind_of(spec.distribution))
        arguments = (spec, rng, tasks) if self.needs_tasks else (spec, rng)
        settings = {**tuned_settings(spec.suite, self.name), **self.settings}
        agent: Agent = builder(*arguments, **settings)
        return agent

    def strategy(self, rules: SwitchRules) -> Strategy:
        """Build the team for a switch riddle."""
        strategy: Strategy = self._builder("riddle")(rules, **self.settings)
        return strategy

    def _builder(self, kind: str) -> Any:
        if kind not in self.builders:
            fitting = ", ".join(name for name, row in BASELINES.items() if kind in row.kinds)
            raise ValueError(f"{self.name} does not play {kind} suites; these do: {fitting}")
        module, name = self.builders[kind].split(":")
        builder = getattr(import_module(f"{__name__}.{module}"), name)
        parameters = inspect.signature(builder).parameters.values()
        known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        if self.settings and not known:
            raise ValueError(f"{self.name} has no settings, got {', '.join(self.settings)}")
        known_keys(f"setting of {self.name}", self.settings, known)
        return builder


def baseline(name: str, **settings: float) -> Baseline:
    """Look a baseline up by name, to pass to `evaluate` with settings of your own."""
    return BASELINES[one_of("baseline", name, BASELINES)].with_settings(**settings)


BASELINES: dict[str, Baseline] = {
    row.name: row
    for row in (
        Baseline(
            "random",
            "uniform actions",
            {
                "bandit": "yardsticks:RandomChoice",
                "mdp": "yardsticks:RandomChoice",
                "navigation": "yardsticks:RandomVelocity",
            },
        ),
        Baseline(
            "oracle",
            "is told the task and plays it optimally",
            {
                "bandit": "yardsticks:TabularOracle",
                "mdp": "yardsticks:TabularOracle",
                "navigation": "yardsticks:NavigationOracle",
            },
            needs_tasks=True,
        ),
        Baseline(
            "greedy",
            "acts on the posterior mean",
            {"bandit": "bandit:greedy", "mdp": "tabular:greedy"},
        ),
        Baseline(
            "epsilon-greedy",
            "greedy, with a share of uniform actions",
            {"bandit": "bandit:epsilon_greedy", "mdp": "tabular:epsilon_greedy"},
        ),
        Baseline("ucb1", "upper confidence bounds", {"bandit": "bandit:ucb1"}),
        Baseline("thompson", "the best arm of a posterior sample", {"bandit": "bandit:thompson"}),
        Baseline(
            "optimistic-thompson",
            "Thompson sampling on the likeliest of several samples",
            {"bandit": "bandit:optimistic_thompson"},
        ),
        Baseline("gittins", "the Gittins index", {"bandit": "bandit:gittins"}),
        Baseline("psrl", "plans in a posterior sample", {"mdp": "tabular:psrl"}),
        Baseline("opsrl", "optimistic over several posterior samples", {"mdp": "tabular:opsrl"}),
        Baseline("ucrl2", "plans in the best MDP of a confidence set", {"mdp": "tabular:ucrl2"}),
        Baseline("beb", "greedy, with a bonus of 1 / (1 + visits)", {"mdp": "tabular:beb"}),
        Baseline(
            "bayes-index",
            "values information by the time left to use it",
            {"bandit": "bandit:bayes_index", "mdp": "tabular:bayes_index"},
        ),
        Baseline("last-day", "tells on the last day", {"riddle": "riddle:LastDay"}),
        Baseline(
            "best-known", "the best protocol found by search", {"riddle": "riddle:best_known"}
        ),
    )
}
