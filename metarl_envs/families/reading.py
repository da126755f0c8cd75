"""Tasks as users give them, read by their family: an env's, or the one that their names show."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from metarl_envs.families.navigation.rules import NavigationDynamics
from metarl_envs.families.protocol import Dynamics, ask
from metarl_envs.families.tabular.reading import read_tabular, tabular_defaults
from metarl_envs.families.tabular.rules import TabularDynamics
from metarl_envs.tasks.records import Floats, Tasks
from metarl_envs.tasks.validation import TasksLike, as_tasks, read_shapes, shapes_of


def read_tasks(dynamics: Dynamics, given: TasksLike) -> Tasks:
    """Tasks that `dynamics` can play."""
    shapes = {name: tuple(shape) for name, shape in dynamics.task_shapes.items()}
    defaults = partial(ask, dynamics, "task_defaults")
    tasks = as_tasks(given, getattr(dynamics, "read_tasks", partial(read_shapes, shapes)), defaults)
    found = shapes_of(tasks.arrays)
    if found != shapes:
        fitting = shapes.items() <= found.items()
        if not fitting or found.items() - shapes.items() - shapes_of(defaults(tasks) or {}).items():
            raise ValueError(
                f"this env takes tasks of shapes {shapes}, got {found}; "
                "make an env whose id and sizes match the task"
            )
    ask(dynamics, "check_tasks", tasks)
    return tasks


def _read_by_names(given: Any) -> Mapping[str, Floats]:
    if not (isinstance(given, Mapping) and "goal" in given):
        return read_tabular(given)
    arrays = read_shapes(NavigationDynamics.task_shapes, given)
    if arrays["goal"].shape[1] != 2:
        raise ValueError(f"goal must be (x, y), got {arrays['goal'].shape[1]} coordinates")
    return arrays


def read_without_env(given: TasksLike) -> Tasks:
    """Records of any family, or arrays of the two whose tasks say all: tabular and navigation."""
    return as_tasks(given, _read_by_names, tabular_defaults)


def dynamics_of(tasks: Tasks, horizon: int) -> TabularDynamics | NavigationDynamics:
    """The rules that these tasks imply, short of the noise in their rewards."""
    shapes = shapes_of(tasks.arrays)
    if shapes == NavigationDynamics.task_shapes:
        return NavigationDynamics(horizon)
    if {"transitions", "rewards_mean"} <= shapes.keys():
        states, actions = shapes["rewards_mean"]
        return TabularDynamics(states, actions, horizon)
    raise ValueError(
        f"{tasks} do not hold their own rules; ask their env, as in env.optimal_values(tasks)"
    )
