"""What a family of tasks says about itself. The envs, and all that uses them, know no more."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

from metarl_envs.tasks.records import Tasks

PerLane = Any
"""An array whose first axis is the lanes; for dynamics with `scalar_tables`, also a Python scalar.

A NumPy batch of one is about ten times slower than Python scalars, so the built-in rules are
written in the indexing and arithmetic that the two share. Mind that `~True == -2`.
"""

KnowingPolicy = Callable[[NDArray[Any], Any, Any], NDArray[Any]]
"""Actions, from observations and their episodes' steps and returns so far: all (tasks, ...)."""


def task_index(observations: NDArray[Any]) -> NDArray[np.intp]:
    """Each row's task, in a shape that broadcasts over observations (tasks, ..., size)."""
    return np.arange(len(observations)).reshape(-1, *[1] * (observations.ndim - 2))


class Dynamics(Protocol):
    """The rules and sizes that all the tasks of a distribution share.

    These members are optional:

    - `tables(tasks)`: what `start` and `step` get in place of the tasks. If they have
      `follow(before)`, a vector env tells them which tables they replace.
    - `scalar_tables(tasks)`: the same for a single env, which then passes Python scalars for
      `task`, `state` and `action` (a list, for an array). Such dynamics must return new arrays.
    - `draw(rng, shape)`: a tuple of arrays of that shape, which `step` gets in place of `rng`.
    - `precomputed(tasks)`: more arrays (tasks, ...), worked out in NumPy, which `tables` finds
      among the tasks' own under JAX.
    - `read_tasks(given)`: stacked arrays from whatever else users may give as tasks.
    - `task_defaults(tasks)`: the arrays that tasks may leave out, and what that stands for.
    - `check_tasks(tasks)`: raise `ValueError` for tasks of the right shapes that cannot be played.
    - `optimal_values(tasks)`, `uniform_values(tasks)`, `policy_values(tasks, policy)`: expected
      returns (tasks,) of one episode. `optimal_policy(tasks)`: a `KnowingPolicy`.
    - `state_observations()`: a row for each state of `policy`. `mean_rewards(tasks, observations,
      actions)`: rewards without their noise.
    - `scene(task, state, title)`: an object with `text()` and `picture()`.
    - `positions(observations)` (..., 2) and `landmarks(task)`, a dict of (x, y): for figures.
    - `close()`: let go of a simulator.
    """

    @property
    def horizon(self) -> int:
        """The most steps in an episode."""

    @property
    def observation_space(self) -> Space[Any]: ...

    @property
    def action_space(self) -> Space[Any]:
        """Actions are checked against it. Those of a `Box` need only be finite: clip them."""

    @property
    def task_shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The arrays of one task."""

    def start(self, tables: Any, task: PerLane, rng: np.random.Generator) -> PerLane:
        """First states (lanes, ...), or one number for all. `task` is each lane's task's index."""

    def step(
        self, tables: Any, task: PerLane, state: PerLane, action: PerLane, rng: Any
    ) -> tuple[PerLane, PerLane, PerLane]:
        """Next states, rewards, and whether episodes end before the horizon (or just False)."""

    def observe(self, state: PerLane) -> NDArray[Any]:
        """(lanes, *observation_space.shape)."""


REQUIRED = (
    *("horizon", "observation_space", "action_space", "task_shapes"),
    *("start", "step", "observe"),
)


class Distribution(Protocol):
    """A frozen dataclass whose fields are the keyword arguments of its id.

    If `sample` takes `split`, it is told the split. `bayes_optimal_value(episodes)` is optional.
    """

    def dynamics(self) -> Dynamics:
        """The rules and sizes that all its tasks share."""

    def sample(self, rng: np.random.Generator, count: int) -> Tasks | Mapping[str, ArrayLike]:
        """`count` tasks, as arrays stacked along a first axis."""


def ask(family: object, member: str, *arguments: Any) -> Any:
    """The result of an optional method, or None if this family has none."""
    method = getattr(family, member, None)
    return None if method is None else method(*arguments)
