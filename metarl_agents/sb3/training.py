"""What lay between a model and its env in training, as far as the model can tell."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorObservationWrapper
from gymnasium.wrappers import FlattenObservation, vector
from numpy.typing import NDArray

from metarl_envs.checks import takes_keyword
from metarl_envs.wrappers import Trials, VectorTrials
from metarl_envs.wrappers.bases import layers

_CHANGING = (
    gym.ObservationWrapper,
    gym.ActionWrapper,
    VectorObservationWrapper,
    VectorActionWrapper,
)
_REBUILT = (Trials, VectorTrials, FlattenObservation, vector.FlattenObservation)


@dataclass(frozen=True)
class Hidden:
    """What a model carries from one step to the next."""

    stacks: tuple[NDArray[np.float32], ...]  # each (rows, frames * size), the oldest first
    lstm: tuple[NDArray[Any], ...] | None  # each (layers, rows, size)

    def __getitem__(self, rows: NDArray[np.intp]) -> Hidden:
        lstm = self.lstm and tuple(part[:, rows] for part in self.lstm)
        return Hidden(tuple(stack[rows] for stack in self.stacks), lstm)


class Training:
    """Read from the model's env, if it has one, and from the observations saved with it."""

    def __init__(self, model: Any, frames: int | None) -> None:
        from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize

        self._model = model
        self._stages: list[Any] = []  # from the env outwards: depths of stacks, and normalisers
        self.unmatched: list[str] = []
        """Wrappers that change observations or actions in a way that is not rebuilt here."""
        self.frames, env = 1, model.get_env()
        while isinstance(env, VecEnvWrapper):
            if isinstance(env, VecFrameStack):
                self._stages.insert(0, env.stacked_obs.n_stack)
                self.frames *= env.stacked_obs.n_stack
            elif isinstance(env, VecNormalize):
                self._stages.insert(0, env)
            elif env.observation_space != env.venv.observation_space:
                self.unmatched.append(type(env).__name__)
            env = env.venv
        if frames is not None and frames != self.frames:
            if self.frames > 1:
                raise ValueError(
                    f"the model's env stacks {self.frames} frames, got frames={frames}"
                )
            self._stages.insert(0, frames)  # SuperSuit's, or that of an env that was not loaded
            self.frames = frames
        self.layers = self._gymnasium_layers(env)
        """The env and its Gymnasium wrappers, from the outside in; empty if out of reach."""

    def _gymnasium_layers(self, env: Any) -> list[Any]:
        inner = getattr(env, "envs", None)
        if inner is None:  # no env, or one in other processes
            if env is not None and not getattr(env, "closed", False):
                wrapped = (kind for kind in _CHANGING[:2] if any(env.env_is_wrapped(kind)))
                if not any(env.env_is_wrapped(FlattenObservation)):
                    self.unmatched += [f"an {kind.__name__}" for kind in wrapped]
            return []
        found = list(layers(inner[0] if isinstance(inner, list) else inner))
        for layer in found[:-1]:
            resized = layer.observation_space != layer.env.observation_space
            if (resized or isinstance(layer, _CHANGING)) and not isinstance(layer, _REBUILT):
                self.unmatched.append(type(layer).__name__)
        return found

    @property
    def normalised(self) -> bool:
        return any(getattr(stage, "norm_obs", False) for stage in self._stages)

    @property
    def last_inputs(self) -> NDArray[Any] | None:
        """The newest frame (lanes, size) that the model last saw, unless it was normalised."""
        last = self._model._last_obs
        if not isinstance(last, np.ndarray) or last.ndim != 2 or self.normalised:
            return None
        return last[:, -(last.shape[1] // self.frames) :]

    @property
    def lost_normaliser(self) -> bool:
        """Whether it was trained in a `VecNormalize` that it no longer has."""
        model = self._model
        if model.get_vec_normalize_env() is not None or model._last_original_obs is None:
            return False
        # Only off-policy models keep their original observations when there is no normaliser.
        if not hasattr(model, "replay_buffer"):
            return True
        last, original = model._last_obs, model._last_original_obs
        return isinstance(last, np.ndarray) and not np.array_equal(last, original)

    def predict(
        self, rows: Any, hidden: Hidden | None, starts: NDArray[np.bool_], masks: Any = None
    ) -> tuple[NDArray[Any], Hidden]:
        """The model's most likely actions, through the stacks and normalisers of its training."""
        stacks: list[NDArray[np.float32]] = []
        for stage in self._stages:
            if not isinstance(stage, int):
                rows = stage.normalize_obs(rows)
            elif stage > 1:
                size = rows.shape[-1]
                stack = np.zeros((*rows.shape[:-1], stage * size), rows.dtype)
                if hidden is not None:
                    stack[~starts, ..., :-size] = hidden.stacks[len(stacks)][~starts, ..., size:]
                stack[..., -size:] = rows
                stacks.append(rows := stack)
        if masks is not None and not takes_keyword(self._model.predict, "action_masks"):
            raise ValueError("this env masks actions, which only sb3-contrib's MaskablePPO heeds")
        masked = {} if masks is None else {"action_masks": masks}
        lstm = None if hidden is None else hidden.lstm
        actions, lstm = self._model.predict(rows, lstm, starts, deterministic=True, **masked)
        return actions, Hidden(tuple(stacks), lstm)
