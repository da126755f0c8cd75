"""The settings of MAML and its family. This module does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self

from metarl_agents.maml.presets import preset_for
from metarl_agents.rl.configs import MAX_DEPTH, MAX_WIDTH, check_fields
from metarl_envs.checks import known_keys, real, whole
from metarl_envs.limits import MAX_LANES

MAX_INNER_STEPS = 1_000


@dataclass(frozen=True)
class FamilyConfig:
    """What the family shares. These defaults are plain MAML's; `for_env` gives better ones."""

    recipe: ClassVar[str] = "maml"
    """The row of the presets."""
    preset_with_modules: ClassVar[str] = "own-policy"
    """What "default" stands for beside a `policy=`."""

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
    hidden_gains: tuple[float, ...] = ()
    """Factors on the first weights of the hidden layers, in order, for sharper features."""
    initial_std: float = 1.0
    """The deviation of the noise on Box actions, before training and adaptation."""
    fixed_exploration: bool = False
    """Hold the built-in network's output layer at zero, and its noise, until adaptation."""
    scale_actions: bool = True
    """Map the policy's [-1, 1] onto a bounded Box of actions, instead of only clipping to it."""
    scale_pictures: bool = False
    """Divide uint8 observations by their upper bound."""

    inner_parameters: tuple[str, ...] = ()
    """Patterns, such as layer3.*, for the parameters that adapt. Without any, the usual ones."""
    inner_steps: int = 1
    """Gradient steps of adaptation, each on new episodes."""
    inner_kl: float | None = None
    """Measure the step sizes on the first episodes, so that a step has this KL divergence."""
    episode_kl: bool = False
    """Take inner_kl as the sum over an episode's steps, instead of their mean."""
    inner_step_size: float = 1.0
    """Size of the first inner step; beside inner_kl, a factor on the measured sizes."""
    step_decay: float = 1.0
    """Each later inner step is this many times the size of the one before."""
    extra_step_kl: float | None = None
    """Shorten a step beyond those of training until its KL divergence is at most this."""
    learn_step_sizes: bool = False
    """Also learn a factor on the step size for each weight matrix and bias, in each inner step."""
    average_visits: bool = False
    """Weigh a step in the inner loss by 1 / (1 + visits to its observation and discrete action)."""
    entropy_penalty: float = 0.0
    """Weight of normal noise's entropy in the first inner loss, so that the step lessens it."""
    discount: float = 0.99
    """Discount for assigning credit. Reported returns are never discounted."""
    outer_discount: float | None = None
    """A discount for the outer step alone. None uses the same one as the inner steps."""
    gae_lambda: float = 1.0
    """Lambda of generalised advantage estimation."""
    robust_baseline: bool = False
    """Guard the baseline against a constant in the rewards, and against too many features."""
    reward_baseline: bool = False
    """Let the baseline read the last reward too, which suits rewards that vary smoothly."""

    score_every_step: bool = False
    """Maximise the return after every inner step, instead of after the last alone."""
    first_order: bool = False
    """Treat the inner gradient as a constant in the meta-gradient."""
    estimator: Literal["maml", "lvc"] = "maml"
    """lvc, ProMP's low-variance estimator, also credits the episodes before adaptation."""

    def __post_init__(self) -> None:
        check_fields(self, _WHOLE_NUMBERS, _REAL_NUMBERS)
        values = vars(self)
        whole("tasks × episodes", self.tasks * self.episodes, 1, MAX_LANES)
        sizes = values["hidden_sizes"]
        if isinstance(sizes, str) or not isinstance(sizes, Sequence):
            raise TypeError(f"hidden_sizes must be widths such as (64, 64) or (), got {sizes!r}")
        whole("the number of hidden_sizes", len(sizes), 0, MAX_DEPTH)
        values["hidden_sizes"] = tuple(
            whole("each of hidden_sizes", n, 1, MAX_WIDTH) for n in sizes
        )
        if not isinstance(gains := values["hidden_gains"], Sequence):
            raise TypeError(f"hidden_gains must be factors such as (16, 2) or (), got {gains!r}")
        values["hidden_gains"] = tuple(real("each of hidden_gains", g, 1e-6, 1e6) for g in gains)
        patterns = values["inner_parameters"] or ()
        patterns = (patterns,) if isinstance(patterns, str) else patterns
        if not (isinstance(patterns, Sequence) and all(isinstance(p, str) for p in patterns)):
            raise TypeError(f"inner_parameters must be names such as ['mu.*'], got {patterns!r}")
        values["inner_parameters"] = tuple(patterns)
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

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> Self:
        """The settings that learn best on `env`, or the "reference" ones, then `overrides`.

        An `inner_step_size` that is given without `inner_kl` is the step size itself.
        """
        names = [field.name for field in fields(cls)]
        known_keys("MAML setting", overrides, names)
        settings = {k: v for k, v in preset_for(env, preset, cls.recipe).items() if k in names}
        if "inner_step_size" in overrides:
            settings["inner_kl"] = None
        return cls(**settings | overrides)


@dataclass(frozen=True)
class MAMLConfig(FamilyConfig):
    """MAML, whose outer step is TRPO's."""

    max_kl: float = 0.01
    """Limit on the mean KL divergence of the adapted policies in one outer step."""
    limit_initial_kl: bool = False
    """Count the change in the policy before adaptation towards that limit too."""
    uniform_bonus: float = 0.0
    """Beside that limit, a pull of the discrete actions before adaptation towards uniform."""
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
    fisher_steps: int | None = None
    """Estimate the Fisher matrix from at most this many steps of each task. None uses all."""

    def kl_limit(self, iteration: int) -> float:
        """The trust region's size in outer step number `iteration`, from 0."""
        progress = min(1.0, iteration / self.decay_iterations)
        return float(self.max_kl * self.kl_decay**progress)


@dataclass(frozen=True)
class MetaSGDConfig(MAMLConfig):
    """Meta-SGD: MAML with a learned step size for every number in the policy."""

    recipe: ClassVar[str] = "meta-sgd"


@dataclass(frozen=True)
class ANILConfig(MAMLConfig):
    """ANIL: MAML in which only the last layer adapts."""

    recipe: ClassVar[str] = "anil"


@dataclass(frozen=True)
class CAVIAConfig(MAMLConfig):
    """CAVIA: MAML in which only a context, an input of the policy, adapts."""

    recipe: ClassVar[str] = "cavia"

    context_size: int = 5
    """Numbers in the context. The policy gets them after the observation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fixed_exploration or self.inner_parameters:
            raise ValueError(
                "CAVIA adapts only its context, through the output layer, so it takes neither "
                "inner_parameters nor fixed_exploration=True"
            )


@dataclass(frozen=True)
class ProMPConfig(FamilyConfig):
    """ProMP: a likelihood-ratio inner step, and PPO as the outer step."""

    recipe: ClassVar[str] = "promp"

    estimator: Literal["maml", "lvc"] = "lvc"
    """lvc credits the episodes before adaptation; maml leaves that out, as an ablation."""
    clip: float = 0.3
    """The gain stops growing once an adapted policy's ratio is this far from 1."""
    kl_penalty: float = 5e-4
    """Weight of the KL divergence of the policies before adaptation."""
    outer_steps: int = 5
    """Adam steps on each batch of tasks."""
    learning_rate: float = 1e-3
    """Adam's, at first."""
    learning_rate_decay: float = 1.0
    """The rate shrinks geometrically to this many times the first, and stays there."""
    decay_iterations: int = 100
    """Iterations over which the rate shrinks."""


_WHOLE_NUMBERS = {
    "tasks": (1, MAX_LANES),
    "episodes": (1, MAX_LANES),
    "inner_steps": (1, MAX_INNER_STEPS),
    "decay_iterations": (1, None),
    "cg_iterations": (1, 1_000),
    "line_search_steps": (1, 1_000),
    "fisher_steps": (1, None),
    "context_size": (1, MAX_WIDTH),
    "outer_steps": (1, 1_000),
}
_REAL_NUMBERS = {
    "inner_step_size": (0, 1e9),
    "step_decay": (0, 1),
    "discount": (0, 1),
    "outer_discount": (0, 1),
    "inner_kl": (1e-9, 1e6),
    "extra_step_kl": (1e-9, 1e6),
    "initial_std": (1e-6, 1e6),
    "entropy_penalty": (0, 1e6),
    "uniform_bonus": (0, 1e6),
    "clip": (1e-6, 1e6),
    "kl_penalty": (0, 1e9),
    "learning_rate": (0, 1e3),
    "learning_rate_decay": (1e-6, 1),
    "gae_lambda": (0, 1),
    "max_kl": (1e-9, 1e3),
    "kl_decay": (1e-6, 1),
    "cg_damping": (0, 1e9),
    "backtrack_ratio": (0.01, 0.99),
}
