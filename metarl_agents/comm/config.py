"""The settings of RIAL and DIAL. This module does not import torch."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self, get_args

from metarl_agents.comm.presets import preset_for
from metarl_envs.checks import flag, known_keys, one_of, real, whole
from metarl_envs.limits import MAX_ACTIONS, MAX_HORIZON, MAX_LANES

MAX_WIDTH = 4_096
MAX_DEPTH = 32

Outside = Literal["act", "wait", "skip"]


@dataclass(frozen=True)
class CommConfig:
    """What RIAL and DIAL share. The defaults suit an unknown env; `for_env` knows the riddle."""

    algorithm: ClassVar[str]

    seed: int = 0
    """Seeds the weights, the games and the exploration."""
    iterations: int = 1_000
    """Epochs in a run. An epoch is one batch of games and one gradient step."""
    device: str = "cpu"
    """The torch device, such as cpu or cuda."""

    num_messages: int = 1
    """The env numbers an action message * num_actions + action. Read from the riddle's rules."""
    batch_size: int = 16
    """Games in an epoch."""
    max_steps: int = 1_000
    """Games are cut at this many steps. Defaults to the env's max_cycles if it states one."""
    outside: Outside = "act"
    """An agent whose observation starts with 0, as outside the riddle's room, may act as usual,
    wait (its network runs, but its action is 0) or skip the step (its network does not run)."""
    toggle: bool = False
    """The network chooses which bits of the riddle's switch to flip, not how to set them."""

    width: int = 64
    """Units in the embedding, in each GRU layer and in the output MLP."""
    depth: int = 1
    """GRU layers."""
    share_parameters: bool = True
    """One network for all agents, instead of one each."""
    agent_number: bool = True
    """Give the network the agent's number. Without it, agents that share one act alike."""
    previous_action: bool = True
    """Give the network the agent's own last action and, in RIAL, its own last message."""
    clock: int = 0
    """Give the network the step number, one-hot among this many. Later steps share the last."""
    batch_norm: bool = False
    """Normalise the observation and the output MLP's hidden layer by running batch statistics."""
    dropout: float = 0.0
    """Share of each GRU layer's outputs dropped in training."""

    epsilon: float = 0.5
    """Chance of a uniformly random action in training."""
    discount: float = 0.8
    """Discount for assigning credit. Reported returns are never discounted."""
    trace_decay: float = 0.5
    """Lambda of Watkins's Q(lambda); 0 gives one-step targets."""
    double_q: bool = True
    """Value the online network's best choice with the target network, instead of its own best."""
    target_every: int = 5
    """Epochs between copies of the weights into the target network."""

    learning_rate: float = 1e-3
    """RMSProp's step size."""
    momentum: float = 0.8
    """RMSProp's momentum."""
    warm_up: bool = True
    """Shorten RMSProp's first steps as Adam does. At up to ten times the rate, they kill ReLUs."""
    max_gradient_norm: float = 10.0
    """Each network's gradient is clipped to this length."""
    decay_from: float = 0.2
    """Share of the epochs after the tryouts from which learning rate and epsilons fall linearly."""
    decay_to: float = 0.1
    """Share of their first values at which they end."""

    score_every: int = 100
    """Epochs between scores of the greedy team: exact for a small riddle, else on fixed games."""
    score_games: int = 100
    """Games in a score that is not exact."""
    keep_best: bool = True
    """The team is the best one scored so far, and a run ends once that is exactly optimal."""
    tryouts: int = 0
    """Short trainings from new weights that open the run. The best one is then trained on."""
    tryout_epochs: int = 400
    """Epochs in each tryout. Fewer tryouts are held if they would fill over 80% of the run."""
    blind_epochs: int = 0
    """For this many epochs of each tryout, the clock tells only the first step from the rest."""

    def __post_init__(self) -> None:
        values = vars(self)
        for field in fields(self):
            name, value = field.name, values[field.name]
            if name in _WHOLE_NUMBERS:
                values[name] = whole(name, value, *_WHOLE_NUMBERS[name])
            elif name in _REAL_NUMBERS:
                values[name] = real(name, value, *_REAL_NUMBERS[name])
            elif isinstance(field.default, bool):
                values[name] = flag(name, value)
        one_of("value of outside", self.outside, get_args(Outside))
        if not isinstance(values["device"], str):
            raise TypeError(f"device must be a name such as 'cpu' or 'cuda', got {self.device!r}")
        if self.tryouts and not self.keep_best:
            raise ValueError(
                "tryouts would be thrown away with keep_best=False; use keep_best=True or tryouts=0"
            )

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> Self:
        """The settings that learn best on `env`, or the "reference" ones, then `overrides`."""
        known_keys(f"{cls.algorithm} setting", overrides, (field.name for field in fields(cls)))
        return cls(**preset_for(cls.algorithm, env, preset, overrides) | overrides)


@dataclass(frozen=True)
class RIALConfig(CommConfig):
    """Messages are chosen like actions, from Q-values of their own."""

    algorithm = "RIAL"

    message_epsilon: float = 0.1
    """Chance of a uniformly random message in training."""
    habits: bool = False
    """In each tryout the speakers keep to a random rule, so that listeners can learn its sense."""
    mute: bool = False
    """Always send message 0: the control that shows what the channel is worth."""


@dataclass(frozen=True)
class DIALConfig(CommConfig):
    """Messages are real numbers in training, and learn from their receivers' gradients."""

    algorithm = "DIAL"

    channel_noise: float = 2.0
    """Standard deviation of the noise added to each message bit's logit in training."""
    message_gain: float = 1.0
    """A bit's logit is this many times the network's output, so that it soon outgrows the noise."""
    message_spread: float = 1.0
    """Scales the messages' first output weights. If large, a new team already speaks in bits."""


_WHOLE_NUMBERS = {
    "seed": (0, None),
    "iterations": (0, None),
    "num_messages": (1, MAX_ACTIONS),
    "batch_size": (1, MAX_LANES),
    "max_steps": (1, MAX_HORIZON),
    "width": (1, MAX_WIDTH),
    "depth": (1, MAX_DEPTH),
    "clock": (0, MAX_HORIZON),
    "target_every": (1, None),
    "score_every": (1, None),
    "score_games": (2, MAX_LANES),
    "tryouts": (0, None),
    "tryout_epochs": (1, None),
    "blind_epochs": (0, None),
}
_REAL_NUMBERS = {
    "dropout": (0, 0.99),
    "epsilon": (0, 1),
    "message_epsilon": (0, 1),
    "discount": (0, 1),
    "trace_decay": (0, 1),
    "learning_rate": (0, 1e3),
    "momentum": (0, 0.999),
    "max_gradient_norm": (1e-9, 1e9),
    "decay_from": (0, 1),
    "decay_to": (0, 1),
    "channel_noise": (0, 1e3),
    "message_gain": (1e-3, 1e3),
    "message_spread": (0, 1e3),
}
