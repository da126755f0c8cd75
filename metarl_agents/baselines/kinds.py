"""What a baseline needs of a suite, told from what its family or its game declares."""

from collections.abc import Callable, Mapping
from typing import Any

from metarl_agents.baselines.teams import has_team
from metarl_envs import SwitchRules, TabularDynamics
from metarl_envs.families.grid.rules import GoalDynamics, KeyDoorDynamics
from metarl_envs.families.navigation.rules import SemiCircleDynamics
from metarl_envs.families.protocol import ask

_HIDING = (GoalDynamics, KeyDoorDynamics, SemiCircleDynamics)


def _is_bandit(dynamics: Any) -> bool:
    """Single pulls that pay 0 or 1."""
    tabular = isinstance(dynamics, TabularDynamics)
    return tabular and dynamics.bernoulli and dynamics.num_states == dynamics.horizon == 1


def _is_mdp(dynamics: Any) -> bool:
    """The agent sees the whole of a state that can be counted."""
    return isinstance(dynamics, TabularDynamics | GoalDynamics) and not _is_bandit(dynamics)


FAMILIES: Mapping[str, Callable[[Any, Any], bool]] = {
    "bandit": lambda distribution, dynamics: _is_bandit(dynamics),
    "mdp": lambda distribution, dynamics: _is_mdp(dynamics),
    "hidden-place": lambda distribution, dynamics: isinstance(dynamics, _HIDING),
    "best-route": lambda distribution, dynamics: bool(ask(distribution, "bayes_optimal_route", 1)),
    "solved": lambda distribution, dynamics: hasattr(dynamics, "optimal_policy"),
    "task": lambda distribution, dynamics: True,
}
"""The narrowest first. Both arguments are None for an env that declares nothing."""

GAMES: Mapping[str, Callable[[Any], bool]] = {
    "riddle": lambda rules: isinstance(rules, SwitchRules),
    "solved game": lambda rules: has_team("optimal", rules) and rules.optimal_value is not None,
    "scripted game": lambda rules: has_team("silent", rules),
    "observable game": lambda rules: has_team("all_seeing", rules),
    "game": lambda rules: True,
}
"""Tests of a game's rules, likewise."""


def kinds_of_distribution(distribution: Any) -> list[str]:
    dynamics = ask(distribution, "dynamics")
    return [kind for kind, test in FAMILIES.items() if test(distribution, dynamics)]


def kinds_of_rules(rules: Any) -> list[str]:
    return [kind for kind, test in GAMES.items() if test(rules)]


def kinds_of_env(env: Any) -> list[str]:
    """A wrapper may change what observations and actions mean, so it hides what lies within."""
    bare = getattr(env, "unwrapped", env) is env
    if hasattr(env, "possible_agents"):
        return kinds_of_rules(getattr(env, "rules", None) if bare else None)
    return kinds_of_distribution(getattr(env, "distribution", None) if bare else None)
