"""The two ends of the score on each task: uniform actions, and the optimum."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from metarl_agents.benchmark.adaptation import sampled_values
from metarl_agents.benchmark.sitting import Sitting
from metarl_agents.benchmark.suites import TaskSuite
from metarl_agents.results.records import Split
from metarl_agents.results.statistics import Floats
from metarl_envs import DISTRIBUTIONS, TabularDynamics, exact
from metarl_envs.tasks.records import Tasks


@dataclass(frozen=True)
class Yardsticks:
    """The tasks played, and the expected returns (tasks,) of one episode on each."""

    tasks: Tasks
    checksum: str
    optimal: Floats
    random: Floats


def yardsticks(suite: TaskSuite, split: Split, count: int) -> Yardsticks:
    """For the first `count` tasks. The last answer is kept, as agents come one after another."""
    return _yardsticks(suite, split, count, DISTRIBUTIONS[suite.env_id])


@lru_cache(maxsize=1)
def _yardsticks(suite: TaskSuite, split: Split, count: int, distribution: type) -> Yardsticks:
    """`distribution` is only part of the key: a notebook may register an id again."""
    tasks, env = suite.tasks(split)[:count], suite.make_env()
    if isinstance(env.dynamics, TabularDynamics):
        random = exact.uniform_values(tasks, env.horizon)
    else:
        random = _sampled_uniform_values(suite, tasks, env.action_space)
    return Yardsticks(tasks, tasks.checksum(), exact.optimal_values(tasks, env.horizon), random)


def _sampled_uniform_values(suite: TaskSuite, tasks: Tasks, box: Any) -> Floats:
    sitting = Sitting("uniform", suite, tasks, 0, lambda share: None)
    rng = sitting.stream("uniform")

    def act(observations: Any) -> Floats:
        return rng.uniform(box.low, box.high, (*observations.shape[:2], *box.shape))

    return np.concatenate([sampled_values(act, sitting, chunk) for chunk in sitting.chunks(1024)])
