"""The settings of the teams that learn by PPO. This module does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from metarl_agents.comm.config import TeamConfig
from metarl_agents.rl.configs import MAX_WIDTH, check_fields
from metarl_agents.rl.games import Games


@dataclass(frozen=True)
class TeamPPOConfig(TeamConfig):
    """What they share. An iteration plays one batch of games, and then learns from it."""

    presets: ClassVar[Mapping[str, str]] = {"default": "metarl_agents.teams.config:default"}

    width: int = 64
    """Units in the embedding, in the GRU and in the output MLP."""
    epochs: int = 2
    """Gradient steps on each batch. Each is on all of its games."""
    learning_rate: float = 3e-3
    """Adam's step size. It falls to a tenth over the run."""
    clip: float = 0.2
    """How far PPO lets the ratio of new to old probabilities move from 1."""
    discount: float = 0.97
    """Discount for assigning credit. Reported returns are never discounted."""
    gae_lambda: float = 0.8
    """Lambda of generalised advantage estimation."""
    own_reward: float = 0.0
    """The share of an agent's reward that is its own. The rest is the team's."""
    randomness: float = 0.8
    """The share of the greatest entropy below which an entropy bonus sets in. It falls to 0."""
    signalling: float = 0.5
    """Weight of a bonus for symbols that tell the games apart, and for IC3Net's gates being mostly
    open. It fades out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, _WHOLE_NUMBERS, _REAL_NUMBERS)
        if self.selection == "search":
            raise ValueError("selection='search' is for RIAL and DIAL; give 'best' or 'last'")


@dataclass(frozen=True)
class IPPOConfig(TeamPPOConfig):
    algorithm = "IPPO"


@dataclass(frozen=True)
class MAPPOConfig(TeamPPOConfig):
    algorithm = "MAPPO"

    critic_inputs: int | None = None
    """The size of the env's state() or, if it has none, of all observations. The env decides it."""


@dataclass(frozen=True)
class DialPPOConfig(TeamPPOConfig):
    algorithm = "DialPPO"
    needs_hears = True

    learning_rate: float = 6e-3
    """Adam's step size. It falls to a tenth over the run."""
    temperature: float = 1.0
    """Of the Gumbel-softmax that listeners get in training. It falls to a third over the run."""


@dataclass(frozen=True)
class CommNetConfig(TeamPPOConfig):
    algorithm = "CommNet"
    sends_vectors = True


@dataclass(frozen=True)
class IC3NetConfig(CommNetConfig):
    algorithm = "IC3Net"

    own_reward: float = 1.0
    """The share of an agent's reward that is its own. The rest is the team's."""


@dataclass(frozen=True)
class TarMACConfig(CommNetConfig):
    algorithm = "TarMAC"

    key_size: int = 16
    """Numbers in a speaker's key, and in a listener's query."""


def default(algorithm: str, env: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """One recipe for every game. Only the batch and the run's length follow from its sizes."""
    games = Games(env, 1, given.get("max_steps"), state=algorithm == "MAPPO")
    steps = min(games.length(), games.max_steps)
    rows = steps * len(games.agents)
    batch_size = given.get("batch_size") or round(min(max(6144 / rows, 16), 256))
    settings = {"batch_size": batch_size, "score_every": 50}
    settings["score_games"] = min(8 * batch_size, 2_048)
    if given.get("iterations") is None:
        settings["env_steps"] = 1500 * batch_size * steps
    return settings | ({"critic_inputs": games.state_size} if games.state_size else {})


_WHOLE_NUMBERS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("width", "key_size"), (1, MAX_WIDTH)),
    "epochs": (1, None),
    "critic_inputs": (1, None),
}
_REAL_NUMBERS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("discount", "gae_lambda", "own_reward", "randomness"), (0, 1)),
    **dict.fromkeys(("learning_rate", "clip", "signalling"), (0, 1e3)),
    "temperature": (1e-2, 1e3),
}
