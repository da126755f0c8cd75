"""The settings of RL² and RL³. This module does not import torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import gymnasium as gym

from metarl_agents.rl.configs import MAX_WIDTH, check_fields
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.tasks import horizon_of
from metarl_envs.checks import known_keys, one_of, whole
from metarl_envs.limits import MAX_HORIZON, MAX_LANES

_LAST_SHARE = 0.03
_ASSUMED_HORIZON = 3
"""For the length of a run on an env that declares none. Such envs tend to be slow."""


class Pace(NamedTuple):
    tasks: int
    discount: float
    gae_lambda: float


@dataclass(frozen=True)
class MemoryConfig(ABC):
    """What both have. Settings that are None follow the lengths measured in training."""

    seed: int = 0
    """Seeds the weights, the training tasks, the env's noise and the actions."""
    iterations: int = 300
    """Batches of trials in a run."""
    device: str = "cpu"
    """The torch device, such as cpu or cuda."""

    trial_episodes: int = 10
    """Episodes of one task that the memory lasts for. Their total reward is maximised."""
    tasks: int | None = None
    """Trials in a batch, each on a new task. None is fewer for longer trials."""
    max_steps: int = 10_000
    """Steps allowed for each episode of a trial, so that an endless env cannot hang a run."""
    scale_actions: bool = True
    """Map the policy's [-1, 1] onto a bounded Box of actions, instead of only clipping to it."""

    hidden_size: int = 64
    """Width of the layers around the memory."""
    memory_size: int = 64
    """Units of the LSTM, unless a memory is given."""
    clear_memory: bool = False
    """The control: forget everything at the end of each episode."""

    discount: float | None = None
    """For assigning credit; reported returns are undiscounted. None follows the trial's length."""
    gae_lambda: float | None = None
    """Lambda of generalised advantage estimation. None is higher for longer episodes."""
    learning_rate: float = 0.01
    """Adam's first step size."""
    min_randomness: float = 0.6
    """An entropy bonus acts while the policy is less random than this share of its start."""
    decay_iterations: int = 300
    """Over this many, the step size and min_randomness fall in a line to 3%, and stay there."""
    epochs: int = 1
    """Passes over each batch."""
    minibatches: int = 4
    """Adam steps in a pass."""
    clip: float = 0.2
    """PPO's limit on the ratio of an action's new probability to its old."""
    value_weight: float = 1.0
    """Weight of the critic's squared error in the objective."""
    max_grad_norm: float = 0.5
    """Longer gradients are shortened to this."""

    def __post_init__(self) -> None:
        check_fields(self, _WHOLE_NUMBERS, _REAL_NUMBERS)

    @abstractmethod
    def automatic(self, horizon: int, length: float) -> Pace:
        """For episodes of at most `horizon` steps, and trials of `length` steps on average."""

    def pace(self, horizon: int, length: float) -> Pace:
        given = {name: vars(self)[name] for name in Pace._fields if vars(self)[name] is not None}
        return self.automatic(horizon, length)._replace(**given)

    def decay(self, iteration: int) -> float:
        """The share of the step size and of `min_randomness` that is left."""
        return max(1 - iteration / self.decay_iterations, _LAST_SHARE)

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> Self:
        """The defaults for the sizes that `env` declares, then `overrides`."""
        title = cls.__name__.removesuffix("Config")
        known_keys(f"{title} setting", overrides, (field.name for field in fields(cls)))
        one_of(f"preset of {title}", preset, ["default"])
        if not isinstance(env, gym.Env):
            raise TypeError(f"{title} needs one Gymnasium env, as made by gym.make, got {env!r}")
        given, horizon, spaces = cls(**overrides), horizon_of(env), Spaces.of(env)
        length = given.trial_episodes * (horizon or _ASSUMED_HORIZON)
        settings = cls.for_sizes(length, spaces.input_size + spaces.output_size)
        settings["max_steps"] = min(max(cls.max_steps, horizon or 0), MAX_HORIZON)
        return cls(**settings | overrides)

    @classmethod
    def for_sizes(cls, length: int, width: int) -> dict[str, Any]:
        """Defaults for trials of `length` steps, with `width` values observed and output."""
        return {}


@dataclass(frozen=True)
class RL2Config(MemoryConfig):
    """RL²'s settings. `for_env` fits the network and the length of a run to the env's sizes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("memory_size", self.memory_size, 1, MAX_WIDTH)

    def automatic(self, horizon: int, length: float) -> Pace:
        gae_lambda = 1 - min(0.7 / horizon**0.5, 2.2 / length**0.5)
        return Pace(max(8, round(1600 / length**0.5)), max(0.99, 1 - 1 / length), gae_lambda)

    @classmethod
    def for_sizes(cls, length: int, width: int) -> dict[str, Any]:
        iterations = min(max(12 * length, 120), 600)
        settings: dict[str, Any] = {"iterations": iterations, "decay_iterations": iterations}
        if width <= 8:
            settings |= {"hidden_size": 32, "memory_size": 32, "learning_rate": 0.015}
            if length <= 20:
                settings |= {"learning_rate": 0.03, "min_randomness": 0.85}
        elif length > 100:
            settings["learning_rate"] = 0.005
        return settings


@dataclass(frozen=True)
class RL3Config(MemoryConfig):
    """RL³'s settings."""

    iterations: int = 50
    """Batches of trials in a run."""
    hidden_size: int = 16
    """Width of the layer that every action shares."""
    memory_size: int = 0
    """Units of an LSTM beside the counts, unless a memory is given. With 0 there is none."""
    learning_rate: float = 0.015
    """Adam's first step size."""
    min_randomness: float = 0.0
    """An entropy bonus acts while the policy is less random than this share of its start."""
    decay_iterations: int = 50
    """Over this many, the step size and min_randomness fall in a line to 3%, and stay there."""
    minibatches: int = 16
    """Adam steps in a pass."""

    def automatic(self, horizon: int, length: float) -> Pace:
        # A critic this small underrates what exploring reveals, so rewards must speak for it.
        return Pace(max(8, round(3200 / length**0.5)), 1.0, 1 - 1 / (3 * horizon + 7))


_WHOLE_NUMBERS = {
    "trial_episodes": (1, MAX_HORIZON),
    "tasks": (1, MAX_LANES),
    "hidden_size": (1, MAX_WIDTH),
    "memory_size": (0, MAX_WIDTH),
    "decay_iterations": (1, None),
    "epochs": (1, 1_000),
    "minibatches": (1, MAX_LANES),
}
_REAL_NUMBERS = {
    "discount": (0, 1),
    "gae_lambda": (0, 1),
    "learning_rate": (0, 10),
    "min_randomness": (0, 1),
    "clip": (1e-3, 1),
    "value_weight": (0, 1e3),
    "max_grad_norm": (1e-9, 1e9),
}
