"""The settings of any team, and those of RIAL and DIAL. This module does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Self

from metarl_agents.comm.channel import channel_settings, checked_channel
from metarl_agents.rl.configs import MAX_DEPTH, MAX_WIDTH, RunConfig, check_fields
from metarl_envs.checks import one_of
from metarl_envs.limits import MAX_HORIZON, MAX_LANES


@dataclass(frozen=True)
class TeamConfig(RunConfig):
    """What every team has. `for_env` fills in a preset, which overrides many defaults here."""

    algorithm: ClassVar[str]
    presets: ClassVar[Mapping[str, str]]
    """Where each preset's function is. It takes the algorithm's name, the env and the settings."""
    needs_hears: ClassVar[bool] = False
    """Whether gradients cross the env's channel, so that its place in observations matters."""
    sends_vectors: ClassVar[bool] = False
    """Whether the team has messages of its own, on any game."""

    num_messages: int | dict[str, int] | None = None
    """Declares a channel: an action is message * num_actions + action. A number for all agents,
    or one by speaker. By default the env's own channel, if it has one."""
    hears: tuple[tuple[str, str, int], ...] = ()
    """Listener, speaker, and the column from which the listener's next observation shows the
    message one-hot. DIAL needs it unless the env declares it."""
    turn: int | None = None
    """The column of an agent's observation that is 0 while it may neither act nor speak."""
    mute: bool = False
    """Send no messages: the control that shows what they are worth."""
    batch_size: int = 32
    """Games in an iteration."""
    max_steps: int | None = None
    """Cut games at this many steps. By default they are played out."""
    score_every: int = 125
    """Iterations between scores of the greedy team, always on the same games."""
    score_games: int = 512
    """Games in a score, unless the env can count out every case."""
    selection: Literal["last", "best", "search"] = "best"
    """The team is the last one, the best on the scored games, or the best by its exact value in
    the search that preset="search" makes over the switch riddle's protocols."""
    restarts: int | None = 0
    """Trainings from new weights that open the run, each a sixteenth of it. The best goes on.
    Every second one is quiet: no help to speak, less exploration and a faint clock. None gives
    four, unless the run is so short that each would have under 100 iterations."""

    def __post_init__(self) -> None:
        check_fields(self, _WHOLE_NUMBERS, {})
        vars(self).update(checked_channel(self.num_messages, self.hears))
        if self.restarts != 0 and self.selection == "last":
            raise ValueError("selection='last' would throw the restarts away; give restarts=0")

    @classmethod
    def for_env(cls, env: Any, preset: str = "default", **settings: Any) -> Self:
        """The env's channel, the settings of `preset` for `env`, and then `settings`."""
        preset = "search" if settings.get("selection") == "search" else preset
        recipe = resolve_name(cls.presets[one_of("preset", preset, cls.presets)])
        settings |= channel_settings(cls, env, settings)
        cls(**settings)  # a recipe may rely on what it is given
        return cls(**recipe(cls.algorithm, env, settings) | settings)


@dataclass(frozen=True)
class QConfig(TeamConfig):
    """What RIAL and DIAL share. An iteration, or epoch, is one batch and one gradient step."""

    presets: ClassVar[Mapping[str, str]] = {
        "default": "metarl_agents.comm.presets:default",
        "reference": "metarl_agents.comm.presets:reference",
        "search": "metarl_agents.riddle.search:search",
    }

    width: int = 64
    """Units in the embedding, in each GRU layer and in the output MLP."""
    depth: int = 1
    """GRU layers."""
    share_parameters: bool = True
    """One network for all agents, instead of one each."""
    previous_action: bool = False
    """Give the network the agent's own last action and, in RIAL, its own last message."""
    clock: int = 0
    """Give the network the step number, one-hot among this many; later steps share the last. It
    then runs only in the agent's turns. With 0 it runs at every step, and has to count them."""
    batch_norm: bool = True
    """Normalise the observation and the output MLP's hidden layer by running batch statistics."""
    layer_norm: bool = True
    """Normalise the sum of the embeddings, and start the GRU and MLP with larger weights."""

    epsilon: float = 0.5
    """Chance of a uniformly random action in training. Under Adam it is lower in long games."""
    discount: float = 1.0
    """Discount for assigning credit. Reported returns are never discounted."""
    trace_decay: float = 0.7
    """Lambda of Watkins's Q(lambda); 0 gives the paper's one-step targets."""
    target_every: int = 1
    """Epochs between copies of the weights into the target network. 1 needs no such network."""
    scale_returns: bool = True
    """Fit returns in units of their running deviation, about their running mean at each step."""
    signalling: float = 0.15
    """Weight of a bonus for messages that depend on what the speaker has seen. It fades out.
    Unless it is 0, DIAL also standardises the logits of its messages over the games."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """Under Adam, the rate and the chances of random choices fall to a tenth in a run. Under the
    paper's RMSProp they stay."""
    learning_rate: float = 3e-3
    """The optimiser's step size."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, {}, _REAL_NUMBERS)


@dataclass(frozen=True)
class RIALConfig(QConfig):
    """Messages are chosen like actions, from Q-values of their own."""

    algorithm = "RIAL"

    message_epsilon: float = 0.25
    """Chance of a uniformly random message in training."""
    crowding: float = 1.0
    """Weight of a cost for saying what is said after other histories too. It fades out."""


@dataclass(frozen=True)
class DIALConfig(QConfig):
    """Messages are real numbers in training, and learn from their listeners' gradients."""

    algorithm = "DIAL"
    needs_hears = True

    unit: Literal["dru", "straight-through", "gumbel"] = "gumbel"
    """The paper's discretise/regularise unit, which makes each bit a noisy sigmoid; the same, but
    with whole bits in the forward pass; or a Gumbel-softmax over the messages."""
    channel_noise: float = 1.0
    """Scale of the unit's noise: the paper's sigma."""
    team_value: bool = True
    """Fit the mean Q-value of the agents who take a step together (VDN), not each one's own."""


_WHOLE_NUMBERS = {
    "turn": (0, None),
    "batch_size": (1, MAX_LANES),
    "score_every": (1, None),
    "score_games": (2, MAX_LANES),
    "restarts": (0, None),
    "width": (1, MAX_WIDTH),
    "depth": (1, MAX_DEPTH),
    "clock": (0, MAX_HORIZON),
    "target_every": (1, None),
}
_REAL_NUMBERS = {
    **dict.fromkeys(("epsilon", "message_epsilon", "discount", "trace_decay"), (0, 1)),
    **dict.fromkeys(("signalling", "crowding", "learning_rate", "channel_noise"), (0, 1e3)),
}
