"""The forms of observation that a suite can give, and which of them a model was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from metarl_agents.interface import Spec
from metarl_agents.sb3.training import Training, parts_of
from metarl_envs import SwitchRules
from metarl_envs.adapters.task_api import TaskAPI, with_time
from metarl_envs.wrappers.trial_view import TrialView

_LOAD = "load it with the env that it was trained in, as in PPO.load(path, env=envs)"


@dataclass(frozen=True)
class TaskInputs:
    """A user's env has no `dynamics`, and is known by its space alone."""

    space: gym.Space[Any]
    dynamics: Any = None
    timed: bool = False
    """Whether the time is to be appended to the suite's observations."""
    in_trials: gym.Space[Any] | None = None
    """What a trial's rows begin with, if the model was trained on trials."""
    has_time: bool = False
    """Whether the suite's observations end with the time already."""

    def made_by(self, env: Any) -> bool | None:
        """Whether this base env gives such observations; None if that cannot be told."""
        if self.dynamics is None or not isinstance(env, TaskAPI):
            return None
        ours, theirs = (
            (hasattr(dynamics, "state_observations"), dynamics.observation_space.shape)
            for dynamics in (self.dynamics, env.dynamics)
        )
        return ours == theirs and env.time_feature == (self.timed or self.has_time)

    def could_give(self, rows: NDArray[Any]) -> bool | None:
        """Whether these rows are of this form; None if only their bounds can tell."""
        if not hasattr(self.dynamics, "state_observations"):
            return None
        states = self.dynamics.state_observations()
        known = {row.tobytes() for row in states}
        return all(row[: states.shape[1]].astype(states.dtype).tobytes() in known for row in rows)


@dataclass(frozen=True)
class GameInputs:
    """Those of a game of ours, padded to one size."""

    rules: Any

    @property
    def space(self) -> Box:
        low, high = getattr(self.rules, "observation_range", (-np.inf, np.inf))
        return Box(low, high, (max(self.rules.observation_sizes),))

    def made_by(self, env: Any) -> bool | None:
        if (theirs := getattr(env, "rules", None)) is None:
            return None
        return type(theirs) is type(self.rules) and GameInputs(theirs).space == self.space

    def could_give(self, rows: NDArray[Any]) -> bool | None:
        """The riddle's switch shows one-hot to the occupant, and to nobody else."""
        if not isinstance(self.rules, SwitchRules):
            return None
        seen = rows[:, : 1 + self.rules.num_messages]
        return bool(np.isin(seen, (0, 1)).all() and (seen[:, 1:].sum(axis=1) == seen[:, 0]).all())


def task_inputs(spec: Spec) -> list[TaskInputs]:
    """The suite's observations as they are, and with `time_feature` and `trial_episodes`."""
    space, forms = spec.observation_space, []
    dynamics = None if spec.distribution is None else spec.distribution.dynamics()
    has_time = dynamics is not None and space.shape != dynamics.observation_space.shape
    can_time = spec.horizon and not has_time and isinstance(space, Box) and len(space.shape) == 1
    for timed in (False, True) if can_time else (False,):
        forms.append(
            form := TaskInputs(
                with_time(space) if timed else space, dynamics, timed, None, has_time
            )
        )
        if isinstance(space, Box | Discrete) and isinstance(spec.action_space, Box | Discrete):
            rows = TrialView(form.space, spec.action_space).space
            forms.append(replace(form, space=rows, in_trials=form.space))
    return forms


def game_inputs(rules: Any) -> list[GameInputs]:
    """The riddle's come with and without `self_knowledge`."""
    if not isinstance(rules, SwitchRules):
        return [GameInputs(rules)]
    return [GameInputs(replace(rules, self_knowledge=knowing)) for knowing in (False, True)]


def _has_bounds(seen: Any, space: Any, frames: int) -> bool:
    """Stacking and transposing put the bounds in other orders."""
    if seen == space or (frames == 1 and seen.shape and seen.shape == space.shape):
        return bool(seen == space)
    return all(
        isinstance(ours, Box)
        and np.allclose(np.sort(theirs.low, None), np.sort(ours.low, None).repeat(frames))
        and np.allclose(np.sort(theirs.high, None), np.sort(ours.high, None).repeat(frames))
        for key, ours in parts_of(space).items()
        if (theirs := parts_of(seen)[key]) != ours
    )


def matching(training: Training, forms: Sequence[Any], actions: gym.Space[Any], bare: bool) -> Any:
    """The one of `forms` that the model takes. A `bare` suite's env has no wrappers."""
    model, seen = training.model, training.space
    name = type(model).__name__
    if model.action_space != actions:
        raise ValueError(
            f"{name} was trained with actions {model.action_space}, but this suite has {actions}"
        )
    if bare and training.unmatched:
        raise ValueError(
            f"{name} was trained behind {' and '.join(training.unmatched)}, which this suite's env "
            "lacks; train without, or score it on a suite of the same wrapped env"
        )
    form = next((form for form in forms if training.takes(form.space)), None)
    if form is None:
        sizes = sorted(gym.spaces.flatdim(form.space) for form in forms)
        raise ValueError(
            f"{name} was trained on observations of shape {seen.shape or seen}, but this suite's"
            f" env gives one of the sizes {sizes}, by its keywords, times frames={training.frames}"
        )
    last = training.last_inputs
    plausible = None if last is None else form.could_give(last)
    if training.lost_normaliser and not plausible:
        raise ValueError(f"{name} was trained in a VecNormalize that it no longer has; {_LOAD}")
    same = form.made_by(training.layers[-1]) if training.layers else None
    if same is None:
        same = _has_bounds(seen, form.space, training.unseen_frames)
    if not same or plausible is False:
        advice = "give frames= for a frame stack" + ("" if training.layers else f", or {_LOAD}")
        raise ValueError(
            f"{name} takes as many inputs as this suite can give, but was trained on others: "
            f"another env, other sizes or a wrapper; {advice}"
        )
    return form
