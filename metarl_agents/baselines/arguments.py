"""What every baseline requires of its spec and its settings."""

from metarl_agents.interface import Spec
from metarl_envs.checks import whole

MAX_SETTING = 1e9
"""For a bonus's scale and a prior's mean: the agents compute in float32, and square them."""


def task_count(spec: Spec) -> int:
    """The number of tasks that a batched agent plays."""
    return whole("spec.num_tasks", spec.num_tasks, 1)
