"""A model as every prisoner of the switch riddle."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from metarl_agents.sb3.inputs import Inputs
from metarl_agents.sb3.training import Hidden, Training
from metarl_envs import SwitchRules


@dataclass(frozen=True)
class RiddleInputs(Inputs):
    rules: SwitchRules


def riddle_inputs(rules: SwitchRules) -> list[RiddleInputs]:
    """With and without `self_knowledge`."""
    variants = (replace(rules, self_knowledge=knowing) for knowing in (False, True))
    return [
        RiddleInputs(
            Box(0, 1, (each.observation_size,)),
            partial(_made_by, each),
            partial(_could_give, each),
            each,
        )
        for each in variants
    ]


def _made_by(rules: SwitchRules, env: Any) -> bool | None:
    theirs = getattr(env, "rules", None)
    if theirs is None:
        return None
    return isinstance(theirs, SwitchRules) and theirs.observation_size == rules.observation_size


def _could_give(rules: SwitchRules, rows: NDArray[Any]) -> bool:
    """The switch shows one-hot to the occupant, and to nobody else."""
    seen = rows[:, : 1 + rules.num_messages]
    return bool(np.isin(seen, (0, 1)).all() and (seen[:, 1:].sum(axis=1) == seen[:, 0]).all())


@dataclass(frozen=True)
class _Memory:
    """One prisoner's histories, a row each."""

    day: int
    visited: NDArray[np.bool_]
    hidden: Hidden | None

    def __getitem__(self, rows: NDArray[np.intp]) -> _Memory:
        return _Memory(self.day, self.visited[rows], self.hidden and self.hidden[rows])


@dataclass(frozen=True)
class Team:
    """A `metarl_envs.exact.Strategy`."""

    training: Training
    trained_on: SwitchRules

    def start(self, prisoner: int) -> _Memory:
        return _Memory(0, np.zeros(1, np.bool_), None)

    def respond(
        self, prisoner: int, memory: _Memory, observations: NDArray[np.float32], masks: Any = None
    ) -> tuple[NDArray[Any], _Memory]:
        rules = self.trained_on
        in_room = observations[:, 0] > 0
        switch = observations[:, 1 : 1 + rules.num_messages].argmax(axis=1)
        # A state that agrees with all this prisoner knows looks to it as the true one does.
        occupant = np.where(in_room, prisoner, -1)
        visited = memory.visited.astype(rules.dtype) << prisoner
        rows = rules.observe((memory.day, visited, switch, occupant), prisoner)
        starts = np.full(len(rows), memory.day == 0)
        actions, hidden = self.training.predict(rows, memory.hidden, starts)
        return actions, _Memory(memory.day + 1, memory.visited | in_room, hidden)
