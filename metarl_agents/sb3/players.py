"""A model on a batch of tasks, as a team in one of our games, and as a member of any other."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.interface import Spec, Step
from metarl_agents.sb3.inputs import TaskInputs
from metarl_agents.sb3.training import Hidden, Training, for_parts
from metarl_envs import SwitchRules
from metarl_envs.wrappers.trial_view import TrialView


class TaskPlayer:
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


@dataclass
class Member:
    """One agent of one game."""

    training: Training
    hidden: Hidden | None = None

    def act(self, observation: Any, mask: Any = None) -> Any:
        rows = for_parts(lambda key, part: np.asarray(part)[None], observation)
        starts, masks = np.array([self.hidden is None]), None if mask is None else mask[None]
        actions, self.hidden = self.training.predict(rows, self.hidden, starts, masks)
        return actions[0]


@dataclass(frozen=True)
class _Histories:
    """Of one agent, a row each."""

    step: int
    visited: NDArray[np.bool_]
    """In the riddle, whether the prisoner has been in the room."""
    hidden: Hidden | None

    def __getitem__(self, rows: NDArray[np.intp]) -> _Histories:
        return _Histories(self.step, self.visited[rows], self.hidden and self.hidden[rows])


@dataclass(frozen=True)
class Team:
    """A `metarl_envs.exact.Strategy` in which each agent runs the model on its own history."""

    training: Training
    rules: Any
    """As the model saw them."""

    def start(self, agent: int) -> _Histories:
        return _Histories(0, np.zeros(1, np.bool_), None)

    def respond(
        self, agent: int, memory: _Histories, observations: NDArray[np.float32], masks: Any = None
    ) -> tuple[NDArray[Any], _Histories]:
        rules, in_room = self.rules, observations[:, 0] > 0
        if isinstance(rules, SwitchRules):
            switch = observations[:, 1 : 1 + rules.num_messages].argmax(axis=1)
            # A state that agrees with all this prisoner knows looks to it as the true one does.
            visited, occupant = (
                memory.visited.astype(rules.dtype) << agent,
                np.where(in_room, agent, -1),
            )
            observations = rules.observe((memory.step, visited, switch, occupant), agent)
        padding = max(rules.observation_sizes) - observations.shape[1]
        rows = np.pad(observations, ((0, 0), (0, padding)))
        starts = np.full(len(rows), memory.step == 0)
        actions, hidden = self.training.predict(rows, memory.hidden, starts, masks)
        return actions, _Histories(memory.step + 1, memory.visited | in_room, hidden)
