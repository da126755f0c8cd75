"""A model on a suite of tasks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from metarl_agents.sb3.inputs import Inputs
from metarl_agents.sb3.training import Hidden, Training
from metarl_envs.adapters.task_api import TaskAPI, with_time
from metarl_envs.wrappers.trial_view import TrialView

if TYPE_CHECKING:
    import gymnasium as gym

    from metarl_agents.interface import Spec, Step


@dataclass(frozen=True)
class TaskInputs(Inputs):
    timed: bool
    in_trials: gym.Space[Any] | None
    """What a trial's rows begin with, if the model was trained on trials."""


def task_inputs(spec: Spec) -> list[TaskInputs]:
    """The suite's observations as they are, and with `time_feature` and `trial_episodes`."""
    own, forms = spec.observation_space, []
    dynamics = None if spec.distribution is None else spec.distribution.dynamics()
    has_time = dynamics is not None and own.shape != dynamics.observation_space.shape
    can_time = spec.horizon and not has_time and isinstance(own, Box) and len(own.shape) == 1
    for timed in (False, True) if can_time else (False,):
        space = with_time(own) if timed else own
        made_by = partial(_made_by, dynamics, timed or has_time)
        could_give = partial(_could_give, dynamics)
        forms.append(TaskInputs(space, made_by, could_give, timed, None))
        if all(isinstance(each, Box | Discrete) for each in (own, spec.action_space)):
            rows = TrialView(space, spec.action_space).space
            forms.append(TaskInputs(rows, made_by, could_give, timed, space))
    return forms


def _made_by(dynamics: Any, timed: bool, env: Any) -> bool | None:
    if dynamics is None or not isinstance(env, TaskAPI):
        return None
    ours, theirs = dynamics, env.dynamics
    counted = [hasattr(each, "state_observations") for each in (ours, theirs)]
    return (
        env.time_feature == timed
        and counted[0] == counted[1]
        and ours.observation_space.shape == theirs.observation_space.shape
    )


def _could_give(dynamics: Any, rows: NDArray[Any]) -> bool | None:
    if not hasattr(dynamics, "state_observations"):
        return None
    states = dynamics.state_observations()
    known = {row.tobytes() for row in states}
    return all(row.astype(states.dtype).tobytes() in known for row in rows[:, : states.shape[1]])


class Player:
    """Plays a batch of tasks. Memory lasts for a trial if it did in training, else an episode."""

    def __init__(self, training: Training, spec: Spec, inputs: TaskInputs) -> None:
        lanes, seen = spec.num_tasks or 1, inputs.in_trials
        self._training, self._horizon, self._timed = training, spec.horizon, inputs.timed
        self._view = None if seen is None else TrialView(seen, spec.action_space, lanes)
        self._elapsed = np.zeros(lanes, np.int64)
        self._starts = np.ones(lanes, np.bool_)
        self._hidden: Hidden | None = None
        self._previous: tuple[Any, Any, Any] | None = None

    def act(self, observation: Any, masks: Any = None) -> NDArray[Any]:
        rows = observation
        if self._timed:
            rows = np.column_stack([rows, self._elapsed / (self._horizon or 1)]).astype(np.float32)
        if self._view is not None:
            before = self._previous
            rows = self._view.first(rows) if before is None else self._view.after(rows, *before)
        actions, self._hidden = self._training.predict(rows, self._hidden, self._starts, masks)
        return actions

    def observe(self, step: Step) -> None:
        done = np.array(step.done, np.bool_)
        self._previous = np.array(step.action), np.array(step.reward), done
        self._elapsed = (self._elapsed + 1) * ~done
        self._starts = done & (self._view is None)
