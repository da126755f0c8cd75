"""Exact values: optima, policy evaluation, and the riddle by enumeration."""

from metarl_envs.exact.task_values import (
    optimal_q_values,
    optimal_values,
    policy_values,
    uniform_values,
)
from metarl_envs.games.switch.values import (
    Strategy,
    TeamValue,
    losing_visits,
    oracle_value,
    play,
    team_value,
)

__all__ = [
    "Strategy",
    "TeamValue",
    "losing_visits",
    "optimal_q_values",
    "optimal_values",
    "oracle_value",
    "play",
    "policy_values",
    "team_value",
    "uniform_values",
]
