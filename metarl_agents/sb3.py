"""A trained Stable-Baselines3 or sb3-contrib model as an agent for `evaluate`."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from gymnasium.spaces import Box, Discrete, flatdim
from numpy.typing import NDArray

from metarl_envs.checks import whole
from metarl_envs.wrappers.trial_view import TrialView

if TYPE_CHECKING:
    import gymnasium as gym
    from stable_baselines3.common.base_class import BaseAlgorithm

    from metarl_agents.interface import Spec, Step
    from metarl_envs import SwitchRules

__all__ = ["SB3Agent"]

Form = TypeVar("Form")


@dataclass(frozen=True)
class _Hidden:
    """What a model carries from one step to the next."""

    frames: NDArray[np.float32]  # (rows, frames * size), the oldest first
    lstm: tuple[NDArray[Any], ...] | None  # each (layers, rows, size)

    def __getitem__(self, rows: NDArray[np.intp]) -> _Hidden:
        return _Hidden(self.frames[rows], self.lstm and tuple(part[:, rows] for part in self.lstm))


class SB3Agent:
    """Plays the model's most likely actions, on a task suite or as every prisoner of a riddle.

    The size of the model's observations tells whether it was trained with `trial_episodes`,
    `time_feature` or `self_knowledge`; the agent rebuilds those inputs from its own history.
    `frames` is the depth of a `VecFrameStack`, or SuperSuit `frame_stack_v1`, used in training.
    """

    batched = True

    def __init__(self, model: BaseAlgorithm, *, frames: int = 1) -> None:
        if not hasattr(model, "get_vec_normalize_env"):
            raise TypeError(
                f"SB3Agent takes a Stable-Baselines3 model, such as PPO.load(path), got {model!r}"
            )
        self.model = model
        self.frames = whole("frames", frames, 1)
        self.name = type(model).__name__

    def __call__(self, spec: Spec, rng: np.random.Generator) -> _Player:
        size = flatdim(spec.observation_space)
        history = flatdim(spec.action_space) + 2
        forms = {
            size + timed + trials * history: (timed, trials)
            for timed in (False, True)
            for trials in (False, True)
        }
        return _Player(self, spec, *self._form(forms, spec.action_space))

    def strategy(self, rules: SwitchRules) -> _Team:
        """The team in which each prisoner runs the model on its own history."""
        variants = (dataclasses.replace(rules, self_knowledge=x) for x in (False, True))
        forms = {variant.observation_size: variant for variant in variants}
        return _Team(self, self._form(forms, Discrete(rules.num_choices)))

    def predict(
        self, rows: Any, hidden: _Hidden | None, starts: NDArray[np.bool_]
    ) -> tuple[NDArray[Any], _Hidden]:
        """The model's actions, through the `VecNormalize` that it was trained in, if any."""
        normalizer = self.model.get_vec_normalize_env()
        if normalizer is not None and normalizer.observation_space.shape == rows.shape[1:]:
            rows, normalizer = normalizer.normalize_obs(rows), None  # it lay inside the stack
        size = rows.shape[1]
        frames = np.zeros((len(rows), self.frames * size), np.float32)
        if hidden is not None:
            frames[:, :-size] = hidden.frames[:, size:] * ~starts[:, None]
        frames[:, -size:] = rows
        inputs = frames if normalizer is None else normalizer.normalize_obs(frames)
        lstm = None if hidden is None else hidden.lstm
        actions, lstm = self.model.predict(inputs, lstm, starts, deterministic=True)
        return actions, _Hidden(frames, lstm)

    def _form(self, forms: dict[int, Form], actions: gym.Space[Any]) -> Form:
        """Of the forms of observation, listed by size, the one that the model takes."""
        if self.model.action_space != actions:
            raise ValueError(
                f"{self.name} was trained with actions {self.model.action_space}, "
                f"but this suite has {actions}"
            )
        shape = self.model.observation_space.shape
        for size, form in forms.items():
            if shape == (size * self.frames,):
                return form
        raise ValueError(
            f"{self.name} was trained on observations of shape {shape}, but this suite's env gives "
            f"one of the sizes {sorted(forms)}, by its keywords, times frames={self.frames}"
        )


class _Player:
    """Plays a batch of tasks. Memory lasts for a trial if it did in training, else an episode."""

    def __init__(self, agent: SB3Agent, spec: Spec, timed: bool, trials: bool) -> None:
        lanes = spec.num_tasks or 1
        seen = Box(0, 1, (flatdim(spec.observation_space) + timed,))  # only its size matters
        self._agent, self._horizon, self._timed = agent, spec.horizon, timed
        self._view = TrialView(seen, spec.action_space, lanes) if trials else None
        self._elapsed = np.zeros(lanes, np.int64)
        self._starts = np.ones(lanes, np.bool_)
        self._hidden: _Hidden | None = None
        self._previous: tuple[Any, Any, Any] | None = None

    def act(self, observation: NDArray[np.float32]) -> NDArray[Any]:
        rows = observation
        if self._timed:
            rows = np.column_stack([rows, self._elapsed / self._horizon]).astype(np.float32)
        if self._view is not None:
            before = self._previous
            rows = self._view.first(rows) if before is None else self._view.after(rows, *before)
        actions, self._hidden = self._agent.predict(rows, self._hidden, self._starts)
        return actions

    def observe(self, step: Step) -> None:
        done = np.array(step.done, np.bool_)
        self._previous = np.array(step.action), np.array(step.reward), done
        self._elapsed = (self._elapsed + 1) * ~done
        self._starts = done & (self._view is None)


@dataclass(frozen=True)
class _Memory:
    """One prisoner's histories, a row each."""

    day: int
    visited: NDArray[np.bool_]
    hidden: _Hidden | None

    def __getitem__(self, rows: NDArray[np.intp]) -> _Memory:
        return _Memory(self.day, self.visited[rows], self.hidden and self.hidden[rows])


@dataclass(frozen=True)
class _Team:
    """A `metarl_envs.exact.Strategy`."""

    agent: SB3Agent
    trained_on: SwitchRules

    def start(self, prisoner: int) -> _Memory:
        return _Memory(0, np.zeros(1, np.bool_), None)

    def respond(
        self, prisoner: int, memory: _Memory, observations: NDArray[np.float32]
    ) -> tuple[NDArray[Any], _Memory]:
        rules = self.trained_on
        in_room = observations[:, 0] > 0
        switch = observations[:, 1 : 1 + rules.num_messages].argmax(axis=1)
        # A state that agrees with all this prisoner knows looks to it as the true one does.
        occupant = np.where(in_room, prisoner, -1)
        visited = memory.visited.astype(rules.dtype) << prisoner
        rows = rules.observe((memory.day, visited, switch, occupant), prisoner)
        starts = np.full(len(rows), memory.day == 0)
        actions, hidden = self.agent.predict(rows, memory.hidden, starts)
        return actions, _Memory(memory.day + 1, memory.visited | in_room, hidden)
