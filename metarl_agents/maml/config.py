"""The settings of MAML and its family. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self

import gymnasium as gym

from metarl_agents.rl.configs import MAX_DEPTH, MAX_WIDTH, RunConfig, check_fields
from metarl_envs.checks import known_keys, one_of, whole
from metarl_envs.limits import MAX_LANES

MAX_INNER_STEPS = 1_000


@dataclass(frozen=True)
class FamilyConfig(RunConfig):
    """What the family shares. These values are the paper's algorithm; `for_env` has the presets."""

    tasks: int = 20
    """Tasks in each outer step."""
    episodes: int = 20
    """Episodes of a task for each inner step, and again after the last one."""
    max_steps: int = 2_000
    """An episode that goes on for longer is an error, so that an endless env cannot hang a run."""

    hidden_sizes: tuple[int, ...] = (32, 32)
    """Width of each hidden layer; none gives a linear policy."""
    nonlinearity: Literal["relu", "tanh"] = "tanh"
    """Applied after each hidden layer."""
    scale_actions: bool = True
    """Map the policy's [-1, 1] onto a bounded Box of actions, instead of only clipping to it."""
    scale_pictures: bool = True
    """Divide uint8 observations by their upper bound."""

    discount: float = 0.99
    """Discount for assigning credit. Reported returns are never discounted."""
    immediate_share: float | None = None
    """First share of an inner advantage that has a discount of 0. It is learned; None has none."""
    gae_lambda: float = 1.0
    """Lambda of generalised advantage estimation."""
    baseline: Literal["linear", "robust", "last-reward"] = "linear"
    """robust fits time alone where features outnumber steps; last-reward also reads that."""

    inner_parameters: tuple[str, ...] = ()
    """Patterns, such as layer3.*, for the parameters that adapt. For MAML, by default all."""
    inner_steps: int = 1
    """Gradient steps of adaptation, each on new episodes."""
    inner_step_size: float = 1.0
    """Size of the first inner step; beside inner_kl, a factor on the measured sizes."""
    inner_kl: float | None = None
    """Start each tensor's step size where a step has this KL divergence, and meta-learn it."""
    step_decay: float = 1.0
    """Each later inner step is this many times the size of the one before."""
    extra_step_kl: float | None = None
    """After training, shorten any step past inner_steps until its KL divergence is this."""
    average_visits: bool = False
    """Weigh a step in the inner loss by 1 / (1 + visits to its observation and discrete action)."""
    entropy_penalty: float = 0.0
    """Weight of a Gaussian policy's entropy in the first inner loss, which then lessens it."""
    first_order: bool = False
    """Treat the inner gradient as a constant in the meta-gradient."""
    decay_iterations: int | None = None
    """Let the outer steps shrink over this many iterations, instead of over the run."""

    def __post_init__(self) -> None:
        check_fields(self, _WHOLE_NUMBERS, _REAL_NUMBERS)
        values = vars(self)
        if self.env_steps is None and self.iterations is None:
            values["iterations"] = 100
        whole("tasks × episodes", self.tasks * self.episodes, 1, MAX_LANES)
        sizes = values["hidden_sizes"]
        if isinstance(sizes, str) or not isinstance(sizes, Sequence):
            raise TypeError(f"hidden_sizes must be widths such as (64, 64) or (), got {sizes!r}")
        whole("the number of hidden_sizes", len(sizes), 0, MAX_DEPTH)
        values["hidden_sizes"] = tuple(
            whole("each of hidden_sizes", n, 1, MAX_WIDTH) for n in sizes
        )
        patterns: Any = self.inner_parameters or ()
        patterns = (patterns,) if isinstance(patterns, str) else patterns
        if not (isinstance(patterns, Sequence) and all(isinstance(p, str) for p in patterns)):
            raise TypeError(f"inner_parameters must be names such as ['mu.*'], got {patterns!r}")
        values["inner_parameters"] = tuple(patterns)

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> Self:
        """The "default" or "reference" settings for `env`'s kind of actions, then `overrides`.

        An `inner_step_size` that is given without `inner_kl` is the step size itself.
        """
        if not isinstance(env, gym.Env):
            raise TypeError(f"MAML needs one Gymnasium env, as made by gym.make, got {env!r}")
        names = [field.name for field in fields(cls)]
        known_keys("MAML setting", overrides, names)
        common, discrete, continuous = _PRESETS[one_of("preset", preset, _PRESETS)]
        row = common | (continuous if isinstance(env.action_space, gym.spaces.Box) else discrete)
        if "inner_step_size" in overrides:
            row["inner_kl"] = None
        return cls(**{name: row[name] for name in names if name in row} | overrides)


@dataclass(frozen=True)
class MAMLConfig(FamilyConfig):
    """MAML, whose outer step is TRPO's."""

    max_kl: float = 0.01
    """Limit on the mean KL divergence of the adapted policies in one outer step."""
    kl_decay: float = 1.0
    """Over the run, the limit shrinks geometrically to this many times max_kl."""
    uniform_bonus: float | None = None
    """Pull towards random play before adapting. Any number, even 0, puts that under max_kl too."""
    cg_iterations: int = 10
    """Conjugate-gradient iterations for the outer step's direction."""
    fisher_steps: int | None = None
    """Estimate the Fisher matrix from at most this many steps of each task. None uses all."""


@dataclass(frozen=True)
class MetaSGDConfig(MAMLConfig):
    """Meta-SGD: MAML with a learned step size for every number in the policy."""


@dataclass(frozen=True)
class ANILConfig(MAMLConfig):
    """ANIL: MAML in which only the last layer adapts."""


@dataclass(frozen=True)
class CAVIAConfig(MAMLConfig):
    """CAVIA: MAML in which only a context, an input of the policy, adapts."""

    inner_parameters: ClassVar[tuple[str, ...]] = ()  # type: ignore[misc]  # so it is no setting
    context_size: int = 5
    """Numbers in the context. The policy gets them after the observation."""


@dataclass(frozen=True)
class ProMPConfig(FamilyConfig):
    """ProMP: a likelihood-ratio inner step, and PPO as the outer step."""

    clip: float = 0.3
    """The gain stops growing once an adapted policy's ratio is this far from 1."""
    kl_penalty: float = 5e-4
    """Weight of the KL divergence of the policies before adaptation."""
    outer_steps: int = 5
    """Adam steps on each batch of tasks."""
    learning_rate: float = 1e-3
    """Adam's, at first."""
    learning_rate_decay: float = 1.0
    """Over the run, the rate shrinks geometrically to this many times the first."""


# Three rows each: for any env, for discrete actions, and for a Box. A config takes those it has.
_PRESETS: dict[str, tuple[dict[str, Any], ...]] = {
    "default": (  # It departs from the paper, and learns far sooner.
        {
            "discount": 0.95,
            "gae_lambda": 0.8,
            "immediate_share": 0.0,
            "extra_step_kl": 0.02,
            "kl_decay": 0.05,
            "cg_iterations": 6,
            "fisher_steps": 200,
            "kl_penalty": 0.3,
            "learning_rate": 0.01,
            "learning_rate_decay": 0.1,
            "context_size": 64,
        },
        {
            "tasks": 40,
            "hidden_sizes": (64,),
            "baseline": "robust",
            "average_visits": True,
            "inner_kl": 3.0,
            "max_kl": 0.03,
            "uniform_bonus": 0.03,
        },
        {
            "tasks": 10,
            "baseline": "last-reward",
            "inner_kl": 1.0,
            "max_kl": 0.1,
            "uniform_bonus": 0.3,
        },
    ),
    # The paper's algorithm, at the sizes of pytorch-maml-rl.
    "reference": (
        {"iterations": 500, "inner_step_size": 0.1},
        {"tasks": 30, "hidden_sizes": (100, 100), "nonlinearity": "relu", "discount": 0.95},
        {"hidden_sizes": (64, 64), "scale_actions": False},
    ),
}
_WHOLE_NUMBERS = {
    "tasks": (1, MAX_LANES),
    "episodes": (1, MAX_LANES),
    "inner_steps": (1, MAX_INNER_STEPS),
    "decay_iterations": (1, None),
    "cg_iterations": (1, 1_000),
    "fisher_steps": (1, None),
    "context_size": (1, MAX_WIDTH),
    "outer_steps": (1, 1_000),
}
_REAL_NUMBERS = {
    "inner_step_size": (0, 1e9),
    "step_decay": (0, 1),
    "discount": (0, 1),
    "immediate_share": (0, 1),
    "inner_kl": (1e-9, 1e6),
    "extra_step_kl": (1e-9, 1e6),
    "entropy_penalty": (0, 1e6),
    "uniform_bonus": (0, 1e6),
    "clip": (1e-6, 1e6),
    "kl_penalty": (0, 1e9),
    "learning_rate": (0, 1e3),
    "learning_rate_decay": (1e-6, 1),
    "gae_lambda": (0, 1),
    "max_kl": (1e-9, 1e3),
    "kl_decay": (1e-6, 1),
}
