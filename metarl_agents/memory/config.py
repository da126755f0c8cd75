"""The settings of the algorithms that adapt within a trial. This module does not import torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple, Self

import gymnasium as gym

from metarl_agents.rl.configs import MAX_WIDTH, RunConfig, check_fields
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.tasks import has_tasks, horizon_of
from metarl_envs.checks import known_keys, one_of, whole
from metarl_envs.limits import MAX_HORIZON, MAX_LANES


class Hyperparameters(NamedTuple):
    """The settings whose defaults follow the lengths that are measured in training."""

    tasks: int
    discount: float
    gae_lambda: float
    learning_rate: float
    min_randomness: float
    epochs: float
    minibatches: int


@dataclass(frozen=True)
class MemoryConfig(RunConfig, ABC):
    """What they all have. A setting that is None follows the lengths measured in training."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"default": {}}

    trial_episodes: int = 10
    """Episodes of one task that the memory lasts for; 1 if the env has no tasks."""
    tasks: int | None = None
    """Trials in a batch, each on a new task. None is fewer for longer trials."""
    max_steps: int = 10_000
    """Steps allowed for each episode of a trial, so that an endless env cannot hang a run."""
    scale_actions: bool = True
    """Map the policy's [-1, 1] onto a bounded Box of actions, instead of only clipping to it."""

    hidden_size: int = 64
    """Width of the layers around the memory. By default `for_env` fits it to the spaces."""
    memory_size: int = 32
    """Units of the recurrent memory, unless one is given."""
    clear_memory: bool = False
    """The control: forget everything at the end of each episode."""

    discount: float | None = None
    """For assigning credit; reported returns are undiscounted."""
    gae_lambda: float | None = None
    """Lambda of generalised advantage estimation. None is higher for longer episodes."""
    learning_rate: float | None = None
    """Adam's first step size. Over the run it falls in a line to 3%."""
    min_randomness: float | None = None
    """An entropy bonus acts while the policy has less than this share of a uniform one's entropy
    or, for a Box, a smaller deviation. It falls with the learning rate."""
    decay_iterations: int | None = None
    """Let those two fall over so many iterations, and not over the length of the run."""
    epochs: float | None = None
    """Passes over each batch; the last may be a part of one. None is more for longer episodes."""
    minibatches: int | None = None
    """Adam steps in a pass. None is more for larger batches."""
    clip: float = 0.2
    """PPO's limit on the ratio of an action's new probability to its old."""
    value_weight: float = 1.0
    """Weight of the critic's squared error in the objective."""
    max_grad_norm: float = 0.5
    """Longer gradients are shortened to this."""

    def __post_init__(self) -> None:
        check_fields(self, _WHOLE_NUMBERS, _REAL_NUMBERS)

    @abstractmethod
    def automatic(
        self, horizon: int, length: float, spaces: Spaces, decay: float
    ) -> Hyperparameters:
        """For episodes of at most `horizon` steps, and trials of `length` steps on average.

        `decay` falls from 1 to near 0 over the run.
        """

    @abstractmethod
    def run_length(self, length: float, spaces: Spaces) -> int:
        """The default env steps, for trials of `length` steps."""

    @abstractmethod
    def numbers_per_step(self, spaces: Spaces) -> float:
        """About how many numbers training holds at once, for each step of a batch."""

    def planned_steps(self, length: float, spaces: Spaces) -> int:
        """What batches are sized for: a run shorter than the default takes smaller ones."""
        steps = self.run_length(length, spaces)
        return min(steps, self.env_steps) if self.env_steps and not self.decay_iterations else steps

    def hyperparameters(
        self, horizon: int, length: float, spaces: Spaces, decay: float
    ) -> Hyperparameters:
        """Those that were given, and `automatic` ones for the rest."""
        given = {
            name: vars(self)[name]
            for name in Hyperparameters._fields
            if vars(self)[name] is not None
        }
        return self.automatic(horizon, length, spaces, decay)._replace(**given)

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> Self:
        """The defaults for the spaces of `env`, then those of the preset, then `overrides`."""
        title = cls.__name__.removesuffix("Config")
        known_keys(f"{title} setting", overrides, (field.name for field in fields(cls)))
        one_of(f"preset of {title}", preset, cls.presets)
        if not isinstance(env, gym.Env):
            raise TypeError(f"{title} needs one Gymnasium env, as made by gym.make, got {env!r}")
        settings = cls.for_spaces(Spaces.of(env))
        settings["max_steps"] = min(max(cls.max_steps, horizon_of(env) or 0), MAX_HORIZON)
        if not has_tasks(env):
            settings["trial_episodes"] = 1
        return cls(**{**settings, **cls.presets[preset], **overrides})

    @classmethod
    def for_spaces(cls, spaces: Spaces) -> dict[str, Any]:
        return {}


def _width(spaces: Spaces) -> float:
    """The numbers in an observation and in the policy's output, levelling off at 50."""
    return 1 / (1 / (spaces.input_size + spaces.output_size) + 1 / 50)


@dataclass(frozen=True)
class StepConfig(MemoryConfig):
    """The defaults of the networks that read the steps themselves, and not RL³'s counts.

    The formulas are not derived: they were tuned on the first half of docs/memory.md's battery.
    Ten episodes of ten steps in a 10 x 5 MDP get 4M env steps, 128 trials a batch, 1.3 epochs of 9
    minibatches, a learning rate of 0.007 and a hidden size of 48.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("memory_size", self.memory_size, 1, MAX_WIDTH)

    def automatic(
        self, horizon: int, length: float, spaces: Spaces, decay: float
    ) -> Hyperparameters:
        epochs = 0.9 + horizon**0.5 / 8
        tasks = self.tasks or round(8 + 6 * self.planned_steps(length, spaces) ** 0.5 / length)
        gae_lambda = 1 - min(0.7 / horizon**0.5, 2.2 / length**0.5)
        if spaces.choices:
            # Short credit learns soonest, but only long credit shows what exploring is worth.
            discount = 1 - 1 / max(length, 100)
            gae_lambda = 1 - max((1 - gae_lambda) * decay**2, min(1 - gae_lambda, 3 / length))
        else:  # one step's noise changes little, and would be lost among later rewards
            discount, gae_lambda = 0.98, min(gae_lambda, 0.9)
        return Hyperparameters(
            tasks=tasks,
            discount=discount,
            gae_lambda=gae_lambda,
            learning_rate=0.6 / epochs / ((length + 4) * self.hidden_size) ** 0.5,
            min_randomness=min(0.85 / horizon**0.5, 1.2 / length**0.15),
            epochs=epochs,
            minibatches=max(4, round(tasks * length / 1200 / epochs**0.5)),
        )

    def run_length(self, length: float, spaces: Spaces) -> int:
        episodes = self.trial_episodes
        steps = 10_000 * (episodes + 1) * math.sqrt(length / episodes) * _width(spaces)
        return max(round(steps), 650_000)

    def numbers_per_step(self, spaces: Spaces) -> float:
        step = spaces.input_size + 3 * spaces.output_size
        learning = 2 * step + 16 * self.hidden_size + 16 * self.memory_size
        return 2 * (step + self.hidden_size) + learning / (self.minibatches or 4)

    @classmethod
    def for_spaces(cls, spaces: Spaces) -> dict[str, Any]:
        return {"hidden_size": 4 * round(3.4 * _width(spaces) ** 0.5)} if spaces.choices else {}


@dataclass(frozen=True)
class RL2Config(StepConfig):
    """RL²'s settings. The reference preset has the paper's network, and is still trained by PPO."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "default": {},
        "reference": {"network": "paper", "hidden_size": 256, "memory_size": 256, "slots": 0},
    }

    network: Literal["default", "paper"] = "default"
    """The paper's is a GRU on the observation, the last action and reward, and episodes' ends."""
    slots: int = 16
    """Rows of the default network's associative memory. With 0 there is none. By default
    `for_env` fits it to the observations."""

    @classmethod
    def for_spaces(cls, spaces: Spaces) -> dict[str, Any]:
        return super().for_spaces(spaces) | {"slots": min(2 * (spaces.input_size - 1), 32)}


@dataclass(frozen=True)
class VariBADConfig(StepConfig):
    """VariBAD's settings."""

    memory_size: int = 64
    """Units of the recurrent encoder, unless a memory is given."""
    belief_size: int = 32
    """How many numbers stand for a task. The paper has 5."""
    kl_weight: float = 0.1
    """Weight in the ELBO of each belief's divergence from the one before."""

    def automatic(
        self, horizon: int, length: float, spaces: Spaces, decay: float
    ) -> Hyperparameters:
        # The belief moves under the policy's feet, so both take smaller steps. And it is learned
        # from the policy's own trials, which must go on exploring until it has been.
        hyper = super().automatic(horizon, length, spaces, decay)
        return hyper._replace(learning_rate=0.4 * hyper.learning_rate, min_randomness=0.6)


@dataclass(frozen=True)
class MultiTaskPPOConfig(StepConfig):
    """MultiTaskPPO's settings. It has no memory, so memory_size and clear_memory do nothing."""

    sees_task: bool = False
    """Show the policy its task. A suite then hands it over, and the table's row says so."""


@dataclass(frozen=True)
class RL3Config(MemoryConfig):
    """RL³'s settings."""

    hidden_size: int = 16
    """Width of the layer that every action shares."""
    memory_size: int = 0
    """Units of an LSTM beside the counts, unless a memory is given. With 0 there is none."""

    def automatic(
        self, horizon: int, length: float, spaces: Spaces, decay: float
    ) -> Hyperparameters:
        return Hyperparameters(
            tasks=max(8, round(self.planned_steps(length, spaces) / 50 / length)),
            discount=1.0,
            # A critic this small underrates what exploring reveals, so rewards must speak for it.
            gae_lambda=1 - min(1 / (3 * horizon + 7), 3 / length),
            learning_rate=0.1 / (length + 40) ** 0.5,
            min_randomness=0.0,
            epochs=1,
            minibatches=16,
        )

    def run_length(self, length: float, spaces: Spaces) -> int:
        return round(160_000 * math.sqrt(length))

    def numbers_per_step(self, spaces: Spaces) -> float:
        learning = 3 * spaces.joint_size * self.hidden_size + 16 * self.memory_size
        return spaces.input_size + 24 * spaces.joint_size + learning / (self.minibatches or 16)


_WHOLE_NUMBERS = {
    "trial_episodes": (1, MAX_HORIZON),
    "tasks": (1, MAX_LANES),
    "hidden_size": (1, MAX_WIDTH),
    "memory_size": (0, MAX_WIDTH),
    "decay_iterations": (1, None),
    "belief_size": (1, MAX_WIDTH),
    "slots": (0, MAX_WIDTH),
    "minibatches": (1, MAX_LANES),
}
_REAL_NUMBERS = {
    "discount": (0, 1),
    "gae_lambda": (0, 1),
    "learning_rate": (0, 10),
    "min_randomness": (0, 1),
    "epochs": (1, 1_000),
    "kl_weight": (0, 1e3),
    "clip": (1e-3, 1),
    "value_weight": (0, 1e3),
    "max_grad_norm": (1e-9, 1e9),
}
