"""What a baseline needs of a suite, told from what its family or its game declares."""

from collections.abc import Callable, Mapping
from typing import Any

from metarl_envs import SwitchRules, TabularDynamics
from metarl_envs.families.navigation.rules import NavigationDynamics


def _is_bandit(dynamics: Any) -> bool:
    """Single pulls that pay 0 or 1."""
    return (
        _is_table(dynamics) and dynamics.bernoulli and dynamics.num_states == 1 == dynamics.horizon
    )


def _is_table(dynamics: Any) -> bool:
    return isinstance(dynamics, TabularDynamics)


Tests = Mapping[str, Callable[[Any], bool]]

FAMILIES: Tests = {
    "bandit": _is_bandit,
    "mdp": lambda dynamics: _is_table(dynamics) and not _is_bandit(dynamics),
    "navigation": lambda dynamics: isinstance(dynamics, NavigationDynamics),
    "tasks": lambda dynamics: True,
}
"""Tests of a distribution's dynamics, the narrowest first. An env of the user's has None."""

GAMES: Tests = {
    "riddle": lambda rules: isinstance(rules, SwitchRules),
    "game": lambda rules: True,
}
"""Tests of a game's rules, likewise."""


def kinds_of_distribution(distribution: Any) -> list[str]:
    dynamics = None if distribution is None else distribution.dynamics()
    return [kind for kind, test in FAMILIES.items() if test(dynamics)]


def kinds_of_rules(rules: Any) -> list[str]:
    return [kind for kind, test in GAMES.items() if test(rules)]


def kinds_of_env(env: Any) -> list[str]:
    """A wrapper may change what observations and actions mean, so it hides what lies within."""
    bare = getattr(env, "unwrapped", env) is env
    if hasattr(env, "possible_agents"):
        return kinds_of_rules(getattr(env, "rules", None) if bare else None)
    distribution = getattr(env, "distribution", None) if bare else None
    return kinds_of_distribution(distribution if hasattr(distribution, "dynamics") else None)
