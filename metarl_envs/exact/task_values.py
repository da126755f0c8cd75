"""Expected returns of one episode, for tasks that hold their own rules and so need no env."""

from numpy.typing import ArrayLike

from metarl_envs.families.reading import dynamics_of, read_without_env
from metarl_envs.families.tabular import values
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.tasks.records import Floats, Tasks
from metarl_envs.tasks.validation import TasksLike


def optimal_values(tasks: TasksLike, horizon: int) -> Floats:
    """The best expected return (tasks,) of an agent that knows the task."""
    stacked = read_without_env(tasks)
    return dynamics_of(stacked, horizon).optimal_values(stacked)


def optimal_q_values(tasks: TasksLike, horizon: int) -> Floats:
    """Q*(tasks, steps, states, actions); its argmax over actions is an optimal policy."""
    dynamics, stacked = _tabular(tasks, horizon)
    return values.optimal_q_values(stacked, dynamics.horizon)


def policy_values(tasks: TasksLike, policy: ArrayLike, horizon: int) -> Floats:
    """The expected return (tasks,) of action probabilities.

    `policy` is (states, actions), (tasks, states, actions) or (tasks, steps, states, actions).
    """
    dynamics, stacked = _tabular(tasks, horizon)
    return dynamics.policy_values(stacked, policy)


def uniform_values(tasks: TasksLike, horizon: int) -> Floats:
    """The expected return (tasks,) of acting uniformly at random."""
    dynamics, stacked = _tabular(tasks, horizon)
    return dynamics.uniform_values(stacked)


def _tabular(tasks: TasksLike, horizon: int) -> tuple[TabularDynamics, Tasks]:
    stacked = read_without_env(tasks)
    dynamics = dynamics_of(stacked, horizon)
    if not isinstance(dynamics, TabularDynamics):
        raise ValueError(f"this needs tabular tasks, got {stacked}; optimal_values takes these")
    return dynamics, stacked
