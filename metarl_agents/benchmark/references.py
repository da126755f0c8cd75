"""The checksum of a suite's tasks, and their reference returns: uniform play, and the optimum."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from metarl_agents.baselines import BASELINES
from metarl_agents.baselines.uniform import has_bounds, uniform_actions
from metarl_agents.benchmark.adaptation import sampled_values
from metarl_agents.benchmark.digests import digest
from metarl_agents.benchmark.failures import EnvError
from metarl_agents.benchmark.plans import Request, batches
from metarl_agents.benchmark.task_envs import SuiteEnvs
from metarl_agents.benchmark.trials import BATCH, Trials
from metarl_agents.results.statistics import Floats
from metarl_agents.rl.lanes import Frame
from metarl_envs.tasks.records import Tasks

_PROBED = 4
_FIXED = Request("test", _PROBED, seed=0)
"""Reference returns depend on no seed of the caller's."""


class LastAnswer:
    """Keeps one answer, as agents come to a suite one after another."""

    def __init__(self) -> None:
        self._kept: tuple[Any, Any] = None, None

    def get(self, key: object, compute: Callable[[], Any]) -> Any:
        known, answer = self._kept
        with suppress(ValueError):  # a suite's arguments may be arrays, which `==` cannot judge
            if known == key:
                return answer
        self._kept = key, (answer := compute())
        return answer


def checksum_of_play(play: Callable[[], Any]) -> str:
    """A checksum of some recorded random play; empty if the env does not repeat itself."""
    first, second = digest(play()), digest(play())
    return first if first == second else ""


def checksum_of(tasks: Any, envs: SuiteEnvs) -> str:
    """Of the tasks and, as a user's env may be edited under the same name, of how it plays them."""
    of_tasks: str = tasks.checksum() if isinstance(tasks, Tasks) else digest(tasks)
    if envs.native:
        return of_tasks
    spec, request = envs.spec("", 1, 1, None), replace(_FIXED, record=True)
    play = Trials("random", BASELINES["random"], spec, envs, request)
    probed = batches(tasks[:_PROBED], 1)
    try:
        flatdim(spec.observation_space)
    except (NotImplementedError, ValueError):  # such observations cannot be recorded
        return of_tasks
    return digest(
        [of_tasks, checksum_of_play(lambda: [play.in_lockstep(batch) for batch in probed])]
    )


def optimal_values(optimal: Any, tasks: Any, envs: SuiteEnvs) -> Floats | None:
    """Of one episode on each task: from a number, a function of a task, or else the env."""
    if optimal is None:
        return _checked("optimal_values", envs.stated("optimal_values", tasks), len(tasks))
    values = [optimal(task) if callable(optimal) else optimal for task in tasks]
    return _checked("optimal", values, len(tasks))


def uniform_values(tasks: Any, envs: SuiteEnvs, episodes: int, suite_size: int) -> Floats:
    """Of one episode on each task: as the env states it, or the mean of so many episodes."""
    stated = _checked("uniform_values", envs.stated("uniform_values", tasks), len(tasks))
    if stated is not None:
        return stated
    space, rng = envs.source.env.action_space, _FIXED.stream("uniform")

    def act(frame: Frame) -> Any:
        lanes = len(frame.playing)
        if has_bounds(space):
            return rng.uniform(space.low, space.high, (lanes, *space.shape))  # float64
        return uniform_actions(space, lanes, rng, frame.masks)

    parts = batches(tasks, envs.batch_size(tasks, BATCH, 1, suite_size))
    return np.concatenate([sampled_values(act, envs, part, _FIXED, episodes)[0] for part in parts])


def _checked(name: str, values: Any, count: int) -> Floats | None:
    if values is None:
        return None
    array = np.asarray(values)
    if array.shape != (count,) or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise EnvError(f"{name} must give one finite number for each task, got {values!r:.80}")
    return array.astype(np.float64)
