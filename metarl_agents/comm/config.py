"""The settings of RIAL and DIAL. This module does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self

from metarl_agents.comm.presets import PRESETS, settings_for
from metarl_agents.rl.configs import MAX_DEPTH, MAX_WIDTH, check_fields
from metarl_envs.checks import known_keys, whole
from metarl_envs.limits import MAX_ACTIONS, MAX_HORIZON, MAX_LANES

Outside = Literal["act", "wait", "skip"]
Optimizer = Literal["rmsprop", "adam"]
Code = Literal["bits", "symbols"]


@dataclass(frozen=True)
class CommConfig:
    """What RIAL and DIAL share. `for_env` fills in a preset, which overrides many defaults here."""

    algorithm: ClassVar[str]
    presets: ClassVar[tuple[str, ...]] = tuple(PRESETS)

    seed: int = 0
    """Seeds the weights, the games and the exploration."""
    iterations: int = 1_000
    """Epochs in a run, tryouts included. An epoch is one batch of games and one gradient step."""
    device: str = "cpu"
    """The torch device, such as cpu or cuda."""

    num_messages: int | dict[str, int] = 1
    """An action is message * num_actions + action. A number for all agents, or one by speaker.
    Read from the env if it declares a channel."""
    hears: tuple[tuple[str, str, int], ...] = ()
    """Listener, speaker, and the column from which the listener's next observation shows the
    message one-hot. DIAL needs it unless the env declares it."""
    turn: int = 0
    """The column of an agent's observation that is 0 while it is not its turn."""
    outside: Outside = "act"
    """Out of turn, an agent may act as usual, wait (its network runs, but it has no choice) or skip
    the step (its network does not run)."""
    toggle: bool = False
    """The network chooses which bits of the message heard to flip, not the message to send."""
    toggle_column: int = 1
    """Where an observation shows the message to toggle. Read from the channel."""
    batch_size: int = 16
    """Games in an epoch."""
    max_steps: int | None = None
    """Cut games at this many steps. By default they are played out."""
    scale_pictures: bool = True
    """Divide uint8 observations by their upper bound."""
    observation_scale: float = 1.0
    """The default encoder multiplies all of an observation but its messages by this, and starts
    its weights larger to match. Else hundreds of numbers drown a message, and learn too fast."""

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
    layer_norm: bool = False
    """Normalise the sum of the embeddings, and start the layers after it large."""
    duelling: bool = False
    """Each Q-value is the sum of one value for all choices and the choice's own advantage."""
    dropout: float = 0.0
    """Share of each GRU layer's outputs dropped in training."""

    epsilon: float = 0.5
    """Chance of a uniformly random action in training."""
    explorations: float = 0.0
    """If not 0, lower the epsilons, by up to 80%, to this many random actions in a mean game."""
    discount: float = 0.8
    """Discount for assigning credit. Reported returns are never discounted."""
    trace_decay: float = 0.5
    """Lambda of Watkins's Q(lambda); 0 gives one-step targets."""
    double_q: bool = True
    """Value the online network's best choice with the target network, instead of its own best."""
    target_every: int = 5
    """Epochs between copies of the weights into the target network. 1 needs no such network."""
    team_value: bool = False
    """Fit the mean Q-value of the agents who take a step together (VDN), not each one's own."""
    scale_returns: bool = False
    """Fit returns in units of their running deviation, about their running mean at each step."""
    signalling: float = 0.0
    """Weight of a bonus for messages that depend on what the speaker has seen. It fades out."""
    push_epochs: int = 0
    """If not 0, that bonus and RIAL's `crowding` fade within this many epochs of the tryouts."""

    optimizer: Optimizer = "rmsprop"
    """The paper's RMSProp, or Adam."""
    learning_rate: float = 1e-3
    """The optimiser's step size."""
    momentum: float = 0.8
    """RMSProp's momentum, or Adam's first beta."""
    warm_up: bool = True
    """Shorten RMSProp's first steps as Adam does. At up to ten times the rate, they kill ReLUs."""
    max_gradient_norm: float = 10.0
    """Each network's gradient is clipped to this length."""
    decay_from: float = 0.2
    """Share of the epochs after the tryouts from which learning rate and epsilons fall linearly."""
    decay_to: float = 0.1
    """Share of their first values at which they end."""

    score_every: int = 100
    """Epochs between scores of the greedy team, always on the same games."""
    score_games: int = 100
    """Games in a score that is not exact."""
    exact_scores: bool = True
    """Where the env can, score exactly in training too, and end a run that is exactly optimal."""
    keep_best: bool = True
    """The team is the best one scored so far, not the latest."""
    stop_when_sure: bool = False
    """End the run once every scored game earns the most that any game of training has earned."""
    retreat: bool = True
    """After the tryouts, go back to the best team whenever a score is no better."""
    tryouts: int = 0
    """Short trainings from new weights that open the run. The best one is then trained on."""
    tryout_epochs: int = 400
    """Epochs in each tryout."""
    tryout_share: float = 0.8
    """Fewer tryouts are held if they would fill more than this share of the run."""
    plain_tryouts: bool = False
    """Every second tryout is plain: it explores less, is blind to the clock and to the agents'
    numbers, and is not pushed to speak. It can win only if its messages are worth something."""
    blind_epochs: int = 0
    """For this many epochs of each tryout, the clock tells only the first step from the rest."""

    def __post_init__(self) -> None:
        check_fields(self, _WHOLE_NUMBERS, _REAL_NUMBERS)
        vars(self).update(_channel(self.num_messages, self.hears))
        if self.tryouts and not self.keep_best:
            raise ValueError(
                "tryouts would be thrown away with keep_best=False; use keep_best=True or tryouts=0"
            )

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **overrides: Any) -> Self:
        """The settings of `preset` for `env`, then `overrides`."""
        known_keys(f"{cls.algorithm} setting", overrides, (field.name for field in fields(cls)))
        return cls(**settings_for(cls.algorithm, env, preset, overrides))

    @classmethod
    def from_format_1(cls, settings: dict[str, Any]) -> dict[str, Any]:
        """Those runs saw pictures unscaled, and had a `max_steps` whether asked for or not."""
        foreign = settings.get("outside", "act") == "act"
        asked = foreign and settings.get("max_steps") not in (1_000, settings.get("clock"))
        return settings | {"scale_pictures": not foreign} | ({} if asked else {"max_steps": None})


@dataclass(frozen=True)
class RIALConfig(CommConfig):
    """Messages are chosen like actions, from Q-values of their own."""

    algorithm = "RIAL"

    message_epsilon: float = 0.1
    """Chance of a uniformly random message in training."""
    crowding: float = 0.0
    """Weight of a cost for saying what is said after other histories too. It fades out."""
    habits: bool = False
    """In each tryout the speakers keep to a random rule, so that listeners can learn its sense."""
    mute: bool = False
    """Always send message 0: the control that shows what the channel is worth."""


@dataclass(frozen=True)
class DIALConfig(CommConfig):
    """Messages are real numbers in training, and learn from their receivers' gradients."""

    algorithm = "DIAL"

    code: Code = "bits"
    """A logit for each bit of a message, with normal noise, or for each message, with Gumbel's."""
    standardise: bool = False
    """Give each logit mean 0 and variance 1 over a step's games, so no speaker falls silent."""
    channel_noise: float = 2.0
    """Scale of the noise added to each logit in training."""
    message_gain: float = 1.0
    """A logit is this many times the network's output, so that it soon outgrows the noise."""
    sharpen: float = 1.0
    """The gain grows by this factor while the learning rate falls."""
    message_spread: float = 1.0
    """Scales the messages' first output weights. If large, a new team already speaks in bits."""


def _channel(sizes: Any, hears: Any) -> dict[str, Any]:
    if isinstance(sizes, Mapping):
        sizes = {str(a): whole(f"num_messages of {a}", n, 1, MAX_ACTIONS) for a, n in sizes.items()}
    else:
        sizes = whole("num_messages", sizes, 1, MAX_ACTIONS)
    try:
        links = tuple((str(a), str(b), whole("column", column, 0)) for a, b, column in hears)
    except (TypeError, ValueError):
        raise ValueError(f"hears must hold (listener, speaker, column), got {hears!r}") from None
    return {"num_messages": sizes, "hears": links}


_WHOLE_NUMBERS = {
    "turn": (0, None),
    "toggle_column": (0, None),
    "batch_size": (1, MAX_LANES),
    "width": (1, MAX_WIDTH),
    "depth": (1, MAX_DEPTH),
    "clock": (0, MAX_HORIZON),
    "target_every": (1, None),
    "score_every": (1, None),
    "score_games": (2, MAX_LANES),
    "push_epochs": (0, None),
    "tryouts": (0, None),
    "tryout_epochs": (1, None),
    "blind_epochs": (0, None),
}
_REAL_NUMBERS = {
    "observation_scale": (1e-6, 1),
    "dropout": (0, 0.99),
    "epsilon": (0, 1),
    "message_epsilon": (0, 1),
    "explorations": (0, MAX_HORIZON),
    "signalling": (0, 1e3),
    "crowding": (0, 1e3),
    "sharpen": (1e-3, 1e3),
    "discount": (0, 1),
    "trace_decay": (0, 1),
    "learning_rate": (0, 1e3),
    "momentum": (0, 0.999),
    "max_gradient_norm": (1e-9, 1e9),
    "tryout_share": (0, 1),
    "decay_from": (0, 1),
    "decay_to": (0, 1),
    "channel_noise": (0, 1e3),
    "message_gain": (1e-3, 1e3),
    "message_spread": (0, 1e3),
}
