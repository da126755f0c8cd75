"""What lay between a model and its env in training, as far as the model can tell."""

from __future__ import annotations

from collections.abc import Callable, Mapping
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


def parts_of(value: Any) -> dict[Any, Any]:
    """A dict of spaces or arrays as it is, and any other under the key None."""
    return dict(value) if isinstance(value, Mapping) else {None: value}


def for_parts(change: Callable[[Any, Any], Any], value: Any) -> Any:
    """`change(key, part)` of each of `parts_of(value)`, in the form of `value`."""
    changed = {key: change(key, part) for key, part in parts_of(value).items()}
    return changed.get(None, changed)


@dataclass(frozen=True)
class _Stack:
    frames: int
    axes: Mapping[Any, int] | None = None
    """For each part. By default SB3's: the last, but for pictures whose channels come first."""

    def axis(self, key: Any, part: NDArray[Any]) -> int:
        if self.axes is not None:
            return self.axes[key]
        picture = part.ndim == 4 and part.dtype == np.uint8
        return 1 if picture and np.argmin(part.shape[1:]) == 0 else -1

    def pushed(self, rows: Any, before: Any, starts: NDArray[np.bool_]) -> Any:
        """The stack, oldest first. An episode starts on frames of zeros."""

        def push(key: Any, part: NDArray[Any]) -> NDArray[Any]:
            axis = self.axis(key, part)
            frames = [np.zeros_like(part)] * self.frames
            if before is not None:
                frames = np.split(parts_of(before)[key], self.frames, axis)
            fresh = starts.reshape(-1, *[1] * (part.ndim - 1))
            return np.concatenate([*(np.where(fresh, 0, old) for old in frames[1:]), part], axis)

        return for_parts(push, rows)


@dataclass(frozen=True)
class Hidden:
    """What a model carries from one step to the next."""

    stacks: tuple[Any, ...]
    lstm: tuple[NDArray[Any], ...] | None  # each (layers, rows, size)

    def __getitem__(self, rows: NDArray[np.intp]) -> Hidden:
        lstm = self.lstm and tuple(part[:, rows] for part in self.lstm)
        return Hidden(tuple(stack[rows] for stack in self.stacks), lstm)


class Training:
    """Read from the model's env, if it has one, and from the observations saved with it."""

    def __init__(self, model: Any, frames: int | None) -> None:
        from stable_baselines3.common import vec_env

        self.model, self.frames, self.unseen_frames = model, 1, 1
        self._stages: list[Any] = []  # from the env outwards: stacks, and functions of rows
        self.unmatched: list[str] = []
        """Wrappers that change observations or actions in a way that is not rebuilt here."""
        env = model.get_env()
        while isinstance(env, vec_env.VecEnvWrapper):
            if isinstance(env, vec_env.VecFrameStack):
                whole = env.stacked_obs
                parts = parts_of(getattr(whole, "sub_stacked_observations", whole))
                axes = {key: part.stack_dimension for key, part in parts.items()}
                self._stages.insert(0, _Stack(whole.n_stack, axes))
                self.frames *= whole.n_stack
            elif isinstance(env, vec_env.VecNormalize):
                self._stages.insert(0, env.normalize_obs)
            elif isinstance(env, vec_env.VecTransposeImage):
                self._stages.insert(0, env.transpose_observations)
            elif env.observation_space != env.venv.observation_space:
                self.unmatched.append(type(env).__name__)
                break
            env = env.venv
        if frames is not None and frames != self.frames:
            if self.frames > 1:
                raise ValueError(
                    f"the model's env stacks {self.frames} frames, got frames={frames}"
                )
            self._stages.insert(0, _Stack(frames))  # SuperSuit's, or of an env that was not loaded
            self.frames = self.unseen_frames = frames
        self.space = (model if env is None else env).observation_space
        """Beneath the wrappers that are known, but with the `unseen_frames`."""
        self.layers = self._gymnasium_layers(env)
        """The env and its Gymnasium wrappers, from the outside in; empty if out of reach."""

    def takes(self, space: gym.Space[Any]) -> bool:
        """Whether such observations come out in the right shapes. SB3 turns pictures by itself."""

        def fits(key: Any, part: Any) -> bool:
            shape, seen = part.shape, parts_of(self.space)[key].shape
            if shape and self.unseen_frames > 1:
                rows = np.zeros((1, *shape), part.dtype)
                shape = _Stack(self.unseen_frames).pushed(rows, None, np.ones(1, bool)).shape[1:]
            return bool(
                seen == shape or (part.dtype == np.uint8 and seen == (*shape[2:], *shape[:2]))
            )

        parts = parts_of(space)
        return parts.keys() == parts_of(self.space).keys() and all(map(fits, parts, parts.values()))

    def _gymnasium_layers(self, env: Any) -> list[Any]:
        inner = getattr(env, "envs", None)
        if inner is None:  # no env, or one in other processes
            if env is not None and not getattr(env, "closed", False):
                wrapped = (kind for kind in _CHANGING[:2] if any(env.env_is_wrapped(kind)))
                if not any(env.env_is_wrapped(FlattenObservation)):
                    self.unmatched += [f"an {kind.__name__}" for kind in wrapped]
            return []
        stack = list(layers(inner[0] if isinstance(inner, list) else inner))
        for layer in stack[:-1]:
            resized = layer.observation_space != layer.env.observation_space
            if (resized or isinstance(layer, _CHANGING)) and not isinstance(layer, _REBUILT):
                self.unmatched.append(type(layer).__name__)
        return stack

    @property
    def normalised(self) -> bool:
        return bool(getattr(self.model.get_vec_normalize_env(), "norm_obs", False))

    @property
    def last_inputs(self) -> NDArray[Any] | None:
        """The newest frame (lanes, size) that the model last saw, unless it was normalised."""
        last = self.model._last_obs
        if not isinstance(last, np.ndarray) or last.ndim != 2 or self.normalised:
            return None
        return last[:, -(last.shape[1] // self.frames) :]

    @property
    def lost_normaliser(self) -> bool:
        """Whether it was trained in a `VecNormalize` that it no longer has."""
        model = self.model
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
        stacks: list[Any] = []
        for stage in self._stages:
            if isinstance(stage, _Stack):
                stacks.append(stage.pushed(rows, hidden and hidden.stacks[len(stacks)], starts))
            rows = stacks[-1] if isinstance(stage, _Stack) else stage(rows)
        heeds = masks is not None and takes_keyword(self.model.predict, "action_masks")
        masked = {"action_masks": masks} if heeds else {}
        lstm = None if hidden is None else hidden.lstm
        actions, lstm = self.model.predict(rows, lstm, starts, deterministic=True, **masked)
        return actions, Hidden(tuple(stacks), lstm)
