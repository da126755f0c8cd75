"""Which of the inputs that a suite can rebuild is the one that a model was trained on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from metarl_agents.sb3.training import Training

_LOAD = "load it with the env that it was trained in, as in PPO.load(path, env=envs)"


@dataclass(frozen=True)
class Inputs:
    """One form of observation."""

    space: gym.Space[Any]
    made_by: Callable[[Any], bool | None]
    """Whether this base env gives it; None for an env of which nothing is known."""
    could_give: Callable[[NDArray[Any]], bool | None]
    """Whether these rows are of this form; None if only their bounds can tell."""


Form = TypeVar("Form", bound=Inputs)


def _stacked(space: gym.Space[Any], frames: int) -> list[tuple[Any, Any]]:
    """The bounds of a stack: SuperSuit's repeat as a whole, and SB3's entry by entry."""
    assert isinstance(space, Box)
    repeats = (np.tile, lambda bound, count: np.repeat(bound, count, axis=-1))
    return [(repeat(space.low, frames), repeat(space.high, frames)) for repeat in repeats]


def _has_bounds(seen: gym.Space[Any], space: gym.Space[Any], frames: int) -> bool:
    if frames == 1 or not isinstance(seen, Box):
        return seen == space
    return any(
        np.allclose(seen.low, low) and np.allclose(seen.high, high)
        for low, high in _stacked(space, frames)
    )


def _shape(space: gym.Space[Any], frames: int) -> tuple[int, ...] | None:
    shape = space.shape
    return (*shape[:-1], shape[-1] * frames) if shape else shape


def matching(
    model: Any, training: Training, forms: Sequence[Form], actions: gym.Space[Any], bare: bool
) -> Form:
    """The one of `forms` that the model takes. A `bare` suite's env has no wrappers."""
    name, seen, frames = type(model).__name__, model.observation_space, training.frames
    if model.action_space != actions:
        raise ValueError(
            f"{name} was trained with actions {model.action_space}, but this suite has {actions}"
        )
    if bare and training.unmatched:
        raise ValueError(
            f"{name} was trained behind {' and '.join(training.unmatched)}, which this suite's env "
            "lacks; train without, or score it on a suite of the same wrapped env"
        )
    form = next((each for each in forms if _shape(each.space, frames) == seen.shape), None)
    if form is None:
        sizes = sorted(gym.spaces.flatdim(each.space) for each in forms)
        raise ValueError(
            f"{name} was trained on observations of shape {seen.shape}, but this suite's env gives "
            f"one of the sizes {sizes}, by its keywords, times frames={frames}"
        )
    last = training.last_inputs
    plausible = None if last is None else form.could_give(last)
    if training.lost_normaliser and not plausible:
        raise ValueError(f"{name} was trained in a VecNormalize that it no longer has; {_LOAD}")
    same = form.made_by(training.layers[-1]) if training.layers else None
    if same is None:
        same = _has_bounds(seen, form.space, frames)
    if not same or plausible is False:
        advice = "give frames= for a frame stack" + ("" if training.layers else f", or {_LOAD}")
        raise ValueError(
            f"{name} takes as many inputs as this suite can give, but was trained on others: "
            f"another env, other sizes or a wrapper; {advice}"
        )
    return form
