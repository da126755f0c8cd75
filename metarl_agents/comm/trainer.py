"""The epoch that RIAL and DIAL share: deep recurrent Q-learning by a team, without replay."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm import scoring, stored
from metarl_agents.comm.config import CommConfig
from metarl_agents.comm.histories import replay
from metarl_agents.comm.layout import Layout
from metarl_agents.comm.network import Network
from metarl_agents.comm.play import Behaviour, Played, play
from metarl_agents.comm.presets import check_is_parallel
from metarl_agents.comm.schedule import SMOOTHING, Schedule
from metarl_agents.comm.targets import ReturnScale, errors
from metarl_agents.comm.team import Team
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.games import Games
from metarl_envs.streams import generator


class CommTrainer:
    """`RIALTrainer` and `DIALTrainer` add how a team behaves in training."""

    curves = ("greedy_return", "training_return")
    training_only = ("online.", "target.", "optimizer.", stored.FIRST_ENCODER)
    modules = ("encoder",)
    uses_lanes = True

    def __init__(self, env: Any, config: CommConfig, encoder: nn.Module | None = None) -> None:
        self.config, self.schedule, self.iteration = config, Schedule(config), 0
        self.source = source = EnvSource.of(env)
        check_is_parallel(source.env)
        self.games, self.scored_games = (
            Games(source, count, scale_pictures=config.scale_pictures)
            for count in (config.batch_size, config.score_games)
        )
        self.layout = layout = Layout(self.games, config)
        self.first_encoder = None if encoder is None else copy.deepcopy(encoder.state_dict())
        self.network = Network(layout, encoder).to(config.device).eval()
        self.target, self.best = (copy.deepcopy(self.network, {id(layout): layout}) for _ in "12")
        self.scale = ReturnScale()
        self.best_return: float | None = None
        self.optimal = False
        self._begin_stage()

    @property
    def finished(self) -> bool:
        return self.optimal or self.iteration >= self.config.iterations

    def behaviour(self, rng: np.random.Generator) -> Behaviour:
        """How the team listens, speaks and explores in one wave of games."""
        raise NotImplementedError

    def loss(self, waves: Sequence[Played], units: ReturnScale) -> Tensor:
        """The squared errors, summed over steps and averaged over games and agents."""
        found = torch.cat([errors(self.layout, wave, self._later(wave), units) for wave in waves])
        return found.square().sum() / (self.config.batch_size * len(self.layout.agents))

    def step(self) -> dict[str, float]:
        """One epoch. Every random stream comes from (seed, iteration)."""
        config, network = self.config, self.network
        rng = generator(config.seed, "comm", "train", self.iteration)
        with self._training(rng):
            # Play a batch of games.
            waves = [play(network, w, self.behaviour(rng), rng) for w in self.games.waves(rng)]

            # Compare each chosen Q-value with its target.
            with np.errstate(all="ignore"):  # reported by `_descend`, as an error
                scale = self.scale.updated(waves, config.discount)
                units = scale if config.scale_returns else ReturnScale()
                loss = self.loss(waves, units)

            # Backpropagate through all steps, and in DIAL through the messages.
            self._descend(loss)
            network.track([step.call for wave in waves for step in wave.steps])

        self.scale, self.iteration = scale, self.iteration + 1
        self.layout.masked |= any(wave.masked for wave in waves)
        if config.target_every > 1 and self.iteration % config.target_every == 0:
            self.target.load_state_dict(network.state_dict())
        returns = np.concatenate([wave.rewards.sum(0) for wave in waves])
        row = {"training_return": float(returns.mean()), "loss": loss.item()}
        if self.schedule.scores_after(self.iteration):
            row |= self._score_and_keep()
        if self.schedule.ends_tryout(self.iteration) and not self.optimal:
            self._begin_stage()
        return row

    def exploration(self, epsilon: float) -> float:
        """What the next epoch makes of an epsilon of the config."""
        if self.config.explorations and self.scale.length:
            most = self.config.explorations / self.scale.length / (4 if self.network.plain else 1)
            epsilon = min(epsilon, max(most, epsilon / 5))
        return epsilon * self.schedule.decay(self.iteration)

    def push(self) -> float:
        """How much is left of the pushes to speak."""
        if self.network.plain or not self.layout.message_size:
            return 0.0
        return self.schedule.push(self.iteration)

    def team(self) -> Team:
        """With `keep_best`, the best team scored so far; otherwise, or before any, the latest."""
        return Team(self.chosen())

    def chosen(self) -> Network:
        return self.network if self.best_return is None else self.best

    def summary(self) -> dict[str, float]:
        """The returns of `team()`. Any that is sampled is so on games not used to choose it."""
        steps = self.source.steps
        try:
            return scoring.score(self.chosen(), self.scored_games, "test", True, scramble=True)
        finally:
            self.source.steps = steps

    def state_dict(self) -> dict[str, Any]:
        return stored.state_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Without its `training_only` keys, a state goes on from the team's weights."""
        stored.restore(self, state)

    def state_from_format_1(self, state: Mapping[str, Any]) -> dict[str, Any]:
        return stored.from_format_1(self, state)

    def return_to_best(self) -> None:
        for network in (self.network, self.target):
            network.load_state_dict(self.best.state_dict())

    def reset_optimizer(self) -> None:
        # Frozen weights have no gradient and are passed over, until they are unfrozen.
        config = self.config
        weights = [each for each in self.network.parameters() if each.is_floating_point()]
        self.optimizer: torch.optim.Optimizer
        if config.optimizer == "adam":
            betas = config.momentum, SMOOTHING  # fused, it takes a third of the time
            self.optimizer = torch.optim.Adam(weights, betas=betas, fused=True)
            names = "exp_avg", "exp_avg_sq"
        else:
            self.optimizer = torch.optim.RMSprop(
                weights, alpha=SMOOTHING, momentum=config.momentum, foreach=True
            )
            names = "square_avg", "momentum_buffer"
        for each in weights:  # at once, so that a state has the same keys at every epoch
            self.optimizer.state[each] = {name: torch.zeros_like(each) for name in names}
            place = each.device if self.optimizer.defaults.get("fused") else "cpu"
            self.optimizer.state[each]["step"] = torch.zeros((), dtype=torch.float32, device=place)

    @contextmanager
    def _training(self, rng: np.random.Generator) -> Iterator[None]:
        """A user's encoder may draw from torch's own generator, which is seeded and put back."""
        with torch.random.fork_rng([], own := self.first_encoder is not None), torch.enable_grad():
            if own:
                torch.default_generator.manual_seed(int(rng.integers(2**63)))
            self.network.train()
            try:
                yield
            finally:
                self.network.eval()

    @torch.no_grad()
    def _later(self, wave: Played) -> list[Tensor]:
        if self.config.target_every == 1:
            return [step.outputs for step in wave.steps]
        return list(replay(self.target, [step.call for step in wave.steps]))

    def _descend(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        if loss.requires_grad:
            loss.backward()  # type: ignore[no-untyped-call]
        total = loss.item()
        for member in self.network.members:
            gradient = member.embedding.weight.grad
            if gradient is not None and self.schedule.blind(self.iteration):
                gradient[:, self.layout.later_steps] = 0  # so these embeddings stay zero
                gradient[:, self.layout.numbers] *= not self.network.plain
            most = self.config.max_gradient_norm
            total += nn.utils.clip_grad_norm_(member.parameters(), most, foreach=True).item()
        if not np.isfinite(total):
            raise FloatingPointError(
                f"the loss is {loss.item()}, or its gradient not finite; check that the env's "
                "observations and rewards are finite, or lower learning_rate"
            )
        self.optimizer.param_groups[0]["lr"] = self.schedule.learning_rate(self.iteration)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _begin_stage(self) -> None:
        """New weights, unless tryouts have just ended and their winner goes on."""
        if self.best_return is None or self.schedule.in_tryout(self.iteration):
            rng = generator(self.config.seed, "comm", "weights", self.iteration)
            self.network.initialise(rng, self.first_encoder)
            self.network.plain.fill_(self.schedule.plain(self.iteration))
            self.target.load_state_dict(self.network.state_dict())
        else:
            self.return_to_best()
        self.reset_optimizer()

    def _score_and_keep(self) -> dict[str, float]:
        config = self.config
        found = scoring.score(self.network, self.scored_games, "validation", config.exact_scores)
        mean, best, exact = found["greedy_return"], self.best_return, "ci95_low" not in found
        # Of two teams that the sampled games cannot tell apart, the later is the better trained.
        better = best is None or mean > best or (mean == best and not exact)
        if better and self.network.plain and not self.best.plain and self.layout.message_size:
            # Else a team that is merely ahead in silence would end the search for a language.
            both = scoring.score(self.network, self.scored_games, "validation", False, True)
            better = both["scrambled_return"] < both["ci95_low"]
        if config.keep_best and better:
            self.best.load_state_dict(self.network.state_dict())
            self.best_return, self.optimal = mean, exact and found.get("score") == 1
            if config.stop_when_sure and not exact and self.scale.variance > 0:
                spread, scale = found["ci95_high"] - mean, self.scale
                short = max(spread, (scale.highest or 0) - mean)
                self.optimal = short <= 1e-6 * scale.deviation
        elif config.retreat and self.schedule.refining(self.iteration):
            # One wrong message can undo a protocol, and its listeners then soon stop listening.
            self.return_to_best()
        return {name: found[name] for name in ("greedy_return", "score") if name in found}
