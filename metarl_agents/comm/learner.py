"""What every learner of games has: restarts, the trained team, its scores and its state."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from metarl_agents.agent import Agent
from metarl_agents.comm import scoring
from metarl_agents.comm.config import TeamConfig
from metarl_agents.comm.layout import Layout
from metarl_agents.comm.network import Network
from metarl_agents.comm.restarts import Restarts
from metarl_agents.comm.team import Team
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.extras import Extendable
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import PlayedGames, play_games
from metarl_agents.rl.states import check_tensors
from metarl_envs.streams import generator

_SEARCH = "metarl_agents.riddle.search:Search"


class TeamLearner(Extendable, Agent):
    """An algorithm defines `make_network`, `reset_optimizer` and `epoch`, and sets `state_size`.

    `num_messages=` and `hears=` declare the channel of an env that has none of its own. `encoder=`
    replaces the part of the network that reads observations.
    """

    config: TeamConfig
    modules = ("encoder",)
    curves = ("greedy_return", "training_return")
    training_only: ClassVar[tuple[str, ...]] = ("online", "first_encoder")

    def make_network(self, encoder: nn.Module | None) -> Network:
        """All that is trained, with a `layout` of `self.games`. Its `initialise` draws weights."""
        raise NotImplementedError

    def reset_optimizer(self) -> None:
        """Train on from the weights of `self.network` as from the start of a run."""
        raise NotImplementedError

    def epoch(self, rng: np.random.Generator) -> dict[str, float]:
        """Learn from the games of `self.play`, and give the metrics."""
        raise NotImplementedError

    def playing(self, network: Network) -> Team:
        """The team that has a copy of these weights."""
        return Team(network)

    def build(self, env: EnvSource, encoder: nn.Module | None = None) -> None:
        config = self.config
        self.games, self.scored_games = (
            Games(env, n) for n in (config.batch_size, config.score_games)
        )
        restarts = resolve_name(_SEARCH) if config.selection == "search" else Restarts
        self.restarts: Restarts = restarts(config)
        self._encoder = encoder
        self.first_encoder = None if encoder is None else copy.deepcopy(encoder.state_dict())
        with torch.random.fork_rng([]):
            self.network = self.make_network(encoder).float().to(config.device).eval()
        self.layout: Layout = self.network.layout
        self.restarts.begin(self)
        self.best = self.frozen_copy()

    def draw_weights(self, restart: int) -> None:
        rng = generator(self.config.seed, "comm", "weights", restart)
        self.network.initialise(rng, self.first_encoder)
        self.draw_extras(rng)
        self.network.extras = self.extras.eval()
        self.reset_optimizer()

    def frozen_copy(self) -> Network:
        return copy.deepcopy(self.network, {id(self.layout): self.layout}).requires_grad_(False)

    def play(self, team: Any, rng: np.random.Generator, record: bool = False) -> PlayedGames:
        """A batch of training games."""
        played = play_games(team, self.games, rng, record, self.config.max_steps)
        self.restarts.note(played.returns)
        return played

    def step(self) -> dict[str, float]:
        """One epoch, and a score if one is due. All that is random follows (seed, iteration)."""
        config, steps_before = self.config, self.source.steps
        rng = generator(config.seed, "comm", "train", self.iteration)
        with _seeded_torch(int(rng.integers(2**63)), torch.device(config.device)):
            row = self.restarts.train(self, rng)
        steps = (self.env_steps or 0) + self.source.steps - steps_before
        length = config.env_steps or (None if config.iterations else self.default_env_steps())
        pairs = (self.iteration + 1, config.iterations), (steps, length)
        return row | self.restarts.after_epoch(self, max(done / end for done, end in pairs if end))

    def default_env_steps(self) -> int:
        return 2_000 * self.config.batch_size * self.games.length()

    @property
    def solved(self) -> bool:
        return self.restarts.solved

    def team(self) -> Team:
        """The trained team: `reset()` before each game, then `act(observations, infos)`."""
        with self.acting():
            return self.playing(self._selected())

    def _selected(self) -> Network:
        return self.network if self.restarts.best_return is None else self.best

    def score(
        self, network: Network, split: str, exact: bool, scramble: bool = False
    ) -> dict[str, float]:
        channel = self.layout.alphabets if scramble else None
        return scoring.score(
            self.playing(network), self.scored_games, self.config, split, exact, channel
        )

    def scores(self) -> dict[str, float]:
        """The returns of `team()`. Any that is sampled is so on games not used to choose it."""
        return self.score(self._selected(), "test", exact=True, scramble=True)

    def state_dict(self) -> dict[str, Any]:
        state = {
            "team": self._selected().state_dict(),
            "online": self.network.state_dict(),
            "first_encoder": self.first_encoder,
            "layout": self.layout.state_dict(),
            "restarts": self.restarts.state_dict(),
        }
        return copy.deepcopy(state)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Without its `training_only` keys, a state goes on from the team's weights."""
        team, online = state["team"], state.get("online", state["team"])
        for role, weights in (("team.", team), ("online.", online)):
            check_tensors(weights, self.network.state_dict(), role)
        self.best.load_state_dict(team)
        self.network.load_state_dict(online)
        self.layout.load_state_dict(state["layout"])
        self.restarts.load_state_dict(state["restarts"])
        if "online" not in state:
            self.restarts.quiet = self.restarts.best_is_quiet
        if self._encoder is not None:  # where its first weights were not kept, restarts take these
            latest = copy.deepcopy(self._encoder.state_dict())
            self.first_encoder = state.get("first_encoder") or latest
        self.reset_optimizer()


@contextmanager
def _seeded_torch(seed: int, device: torch.device) -> Iterator[None]:
    """For DIAL's noise and a user's dropout. The caller's generators are put back."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield
