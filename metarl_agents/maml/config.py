"""MAML's settings. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from metarl_agents.maml.presets import preset_for
from metarl_envs.checks import flag, known_keys, one_of, real, whole
from metarl_envs.limits import MAX_HORIZON, MAX_LANES

MAX_WIDTH = 4_096
MAX_DEPTH = 32
MAX_INNER_STEPS = 1_000


@dataclass(frozen=True)
class MAMLConfig:
    """The defaults here are plain MAML; `for_env` gives those that learn best on an env."""

    seed: int = 0
    """Seeds the weights, the training tasks, the env's noise and the actions."""
    iterations: int = 100
    """Outer steps in a run."""
    device: str = "cpu"
    """The torch device, such as cpu or cuda."""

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

    inner_steps: int = 1
    """Gradient steps of adaptation, each on new episodes."""
    inner_step_size: float = 1.0
    """Size of the first inner step."""
    step_decay: float = 1.0
    """Each later inner step is this many times the size of the one before."""
    learn_step_sizes: bool = False
    """Also learn a factor on the step size for each weight matrix and bias, in each inner step."""
    average_visits: bool = False
    """Weigh a step in the inner loss by 1 / (1 + visits to its observation and discrete action)."""
    discount: float = 0.99
    """Discount for assigning credit. Reported returns are never discounted."""
    outer_discount: float | None = None
    """A discount for the outer step alone. None uses the same one as the inner steps."""
    gae_lambda: float = 1.0
    """Lambda of generalised advantage estimation."""

    score_every_step: bool = False
    """Maximise the return after every inner step, instead of after the last alone."""
    fixed_exploration: bool = False
    """Hold the output layer at zero until adaptation, and so meta-learn only the hidden layers."""
    first_order: bool = False
    """Treat the inner gradient as a constant in the meta-gradient."""
    estimator: Literal["maml", "lvc"] = "maml"
    """lvc, ProMP's low-variance estimator, also credits the episodes before adaptation."""

    max_kl: float = 0.01
    """Limit on the mean KL divergence of the adapted policies in one outer step."""
    limit_initial_kl: bool = False
    """Count the change in the policy before adaptation towards that limit too."""
    kl_decay: float = 1.0
    """The limit shrinks geometrically to this many times max_kl, and stays there."""
    decay_iterations: int = 100
    """Outer steps over which the limit shrinks."""
    cg_iterations: int = 10
    """Conjugate-gradient iterations for the outer step's direction."""
    cg_damping: float = 1e-5
    """Added to the diagonal of the Fisher matrix."""
    line_search_steps: int = 15
    """Step lengths tried before an outer step is given up."""
    backtrack_ratio: float = 0.8
    """Each length tried is this many times the last."""

    def __post_init__(self) -> None:
        values = vars(self)
        for name, (low, high) in _WHOLE_NUMBERS.items():
            values[name] = whole(name, values[name], low, high)
        for name, bounds in _REAL_NUMBERS.items():
            values[name] = real(name, values[name], *bounds)
        for name in _FLAGS:
            values[name] = flag(name, values[name])
        if self.outer_discount is not None:
            values["outer_discount"] = real("outer_discount", self.outer_discount, 0, 1)
        one_of("nonlinearity", self.nonlinearity, ("relu", "tanh"))
        one_of("estimator", self.estimator, ("maml", "lvc"))
        whole("tasks × episodes", self.tasks * self.episodes, 1, MAX_LANES)
        sizes = values["hidden_sizes"]
        if isinstance(sizes, str) or not isinstance(sizes, Sequence):
            raise TypeError(f"hidden_sizes must be widths such as (64, 64) or (), got {sizes!r}")
        whole("the number of hidden_sizes", len(sizes), 0, MAX_DEPTH)
        values["hidden_sizes"] = tuple(
            whole("each of hidden_sizes", n, 1, MAX_WIDTH) for n in sizes
        )
        if not isinstance(values["device"], str):
            raise TypeError(f"device must be a name such as 'cpu' or 'cuda', got {self.device!r}")
        if self.fixed_exploration and not (self.hidden_sizes or self.learn_step_sizes):
            raise ValueError(
                "fixed_exploration=True leaves a linear policy nothing to meta-learn; "
                "give hidden_sizes, learn_step_sizes=True or fixed_exploration=False"
            )
        if self.first_order and self.estimator == "lvc":
            raise ValueError(
                "estimator='lvc' changes only the second-order term, which first_order=True drops; "
                "use estimator='maml' with first_order=True"
            )

    def kl_limit(self, iteration: int) -> float:
        """The trust region's size in outer step number `iteration`, from 0."""
        progress = min(1.0, iteration / self.decay_iterations)
        return float(self.max_kl * self.kl_decay**progress)

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> "MAMLConfig":
        """The settings that learn best on `env`, or the "reference" ones, then `overrides`."""
        known_keys("MAML setting", overrides, (field.name for field in fields(cls)))
        return cls(**preset_for(env, preset) | overrides)


_FLAGS = (
    "scale_actions",
    "learn_step_sizes",
    "average_visits",
    "score_every_step",
    "fixed_exploration",
    "first_order",
    "limit_initial_kl",
)
_WHOLE_NUMBERS = {
    "seed": (0, None),
    "iterations": (0, None),
    "tasks": (1, MAX_LANES),
    "episodes": (1, MAX_LANES),
    "max_steps": (1, MAX_HORIZON),
    "inner_steps": (1, MAX_INNER_STEPS),
    "decay_iterations": (1, None),
    "cg_iterations": (1, 1_000),
    "line_search_steps": (1, 1_000),
}
_REAL_NUMBERS = {
    "inner_step_size": (0, 1e9),
    "step_decay": (0, 1),
    "discount": (0, 1),
    "gae_lambda": (0, 1),
    "max_kl": (1e-9, 1e3),
    "kl_decay": (1e-6, 1),
    "cg_damping": (0, 1e9),
    "backtrack_ratio": (0.01, 0.99),
}
