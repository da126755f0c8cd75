"""The agent that `evaluate` is given."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Discrete

from metarl_agents.interface import MemberSpec, Spec
from metarl_agents.sb3.inputs import TaskInputs, game_inputs, matching, task_inputs
from metarl_agents.sb3.players import Member, TaskPlayer, Team
from metarl_agents.sb3.training import Training
from metarl_envs.checks import whole

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

_NOT_SETTINGS = {"self", "env", "device", "verbose", "tensorboard_log", "stats_window_size"}


class SB3Agent:
    """Plays the model's most likely actions, on a task suite or as every member of a team.

    It rebuilds what `trial_episodes`, `time_feature`, `self_knowledge`, `VecFrameStack`,
    `VecTransposeImage` and `VecNormalize` did in training, and refuses a model that saw anything
    else. `frames` is the depth of a stack that the model's env does not show: SuperSuit's, or one
    that was not loaded.
    """

    batched = True

    def __init__(self, model: BaseAlgorithm, *, frames: int | None = None) -> None:
        if not hasattr(model, "get_vec_normalize_env"):
            raise TypeError(
                f"SB3Agent takes a Stable-Baselines3 model, such as PPO.load(path), got {model!r}"
            )
        self.model, self.name = model, type(model).__name__
        self._frames = None if frames is None else whole("frames", frames, 1)
        self.frames = Training(model, self._frames).frames

    @property
    def env_steps(self) -> int:
        return int(self.model.num_timesteps)

    def state_dict(self) -> dict[str, Any]:
        """The weights, by which results of one model are told from another's."""
        return dict(self.model.policy.state_dict())

    def model_settings(self) -> dict[str, Any]:
        """The model's keywords and its length of training, for its result."""
        model = self.model
        names = inspect.signature(type(model).__init__).parameters.keys() - _NOT_SETTINGS
        keywords = {name: getattr(model, name) for name in sorted(names) if hasattr(model, name)}
        keywords |= {"policy": model.policy_class, "inputs": model.observation_space.shape}
        keywords |= {"n_envs": model.n_envs, "num_timesteps": self.env_steps, "frames": self.frames}
        keywords["normalised"] = Training(model, self._frames).normalised
        return {name: _as_json(value) for name, value in keywords.items()}

    def __call__(self, spec: Spec | MemberSpec, rng: np.random.Generator) -> TaskPlayer | Member:
        training = Training(self.model, self._frames)
        if isinstance(spec, MemberSpec):
            matching(training, [TaskInputs(spec.observation_space)], spec.action_space, bare=False)
            return Member(training)
        bare = spec.distribution is not None
        inputs = matching(training, task_inputs(spec), spec.action_space, bare)
        return TaskPlayer(training, spec, inputs)

    def strategy(self, rules: Any) -> Team:
        """The team for a game of ours."""
        training = Training(self.model, self._frames)
        for count in set(rules.action_counts):
            inputs = matching(training, game_inputs(rules), Discrete(count), bare=True)
        return Team(training, inputs.rules)


def _as_json(value: Any) -> Any:
    """As one JSON value that is the same in every process."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, dict):
        return ", ".join(f"{key}={_as_json(entry)}" for key, entry in sorted(value.items()))
    if callable(value) and len(inspect.signature(value).parameters) == 1:  # a schedule
        points = [float(value(remaining)) for remaining in (1.0, 0.5, 0.0)]
        return points[0] if len(set(points)) == 1 else " to ".join(f"{x:g}" for x in points)
    text = repr(value)
    return type(value).__name__ if " at 0x" in text else text
