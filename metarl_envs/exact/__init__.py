"""Exact values: optima, policy evaluation, and the riddle by enumeration."""

from metarl_envs.exact.task_values import optimal_q_values as optimal_q_values
from metarl_envs.exact.task_values import optimal_values as optimal_values
from metarl_envs.exact.task_values import policy_values as policy_values
from metarl_envs.exact.task_values import uniform_values as uniform_values
from metarl_envs.games.switch.values import Strategy as Strategy
from metarl_envs.games.switch.values import TeamValue as TeamValue
from metarl_envs.games.switch.values import losing_visits as losing_visits
from metarl_envs.games.switch.values import oracle_value as oracle_value
from metarl_envs.games.switch.values import play as play
from metarl_envs.games.switch.values import team_value as team_value
