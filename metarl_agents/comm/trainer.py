"""RIAL and DIAL: deep recurrent Q-learning by a team, without replay."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm import learning, scoring
from metarl_agents.comm.config import CommConfig, DIALConfig, RIALConfig
from metarl_agents.comm.games import Games, make_games
from metarl_agents.comm.layout import Layout
from metarl_agents.comm.network import Network
from metarl_agents.comm.rmsprop import RMSProp
from metarl_agents.comm.schedule import Schedule
from metarl_agents.comm.team import Team
from metarl_agents.comm.unroll import Exploration, play, returns
from metarl_agents.comm.wire import Wire
from metarl_envs.checks import flag, known_keys, real, whole
from metarl_envs.streams import generator


class CommTrainer:
    """The loop that both algorithms run. Their configs decide how messages travel."""

    curves = ("greedy_return", "training_return")
    training_only = ("online.", "target.", "optimizer.")

    def __init__(self, env: Any, config: CommConfig) -> None:
        self.config = config
        self.iteration = 0
        self._env, self._layout = env, Layout(env, config)
        self._games: Games | None = None
        self.network, self.target, self._best = (
            Network(self._layout, config.device) for _ in range(3)
        )
        self._optimizer = RMSProp(
            self.network.parameters, config.momentum, config.max_gradient_norm
        )
        self._best_return: float | None = None
        self._optimal = False
        self._schedule = Schedule(config)
        self._begin_stage()

    @property
    def finished(self) -> bool:
        return self._optimal or self.iteration >= self.config.iterations

    @torch.inference_mode()
    def step(self) -> dict[str, float]:
        """One epoch. Every random stream comes from (seed, iteration)."""
        config, games = self.config, self._batch()
        rng = generator(config.seed, "comm", "train", self.iteration)
        wire = None
        if isinstance(config, DIALConfig) and self._layout.message_bits:
            wire = Wire(self._layout, config, rng)

        games.reset(rng)
        days = play(self.network, games, self._exploration(rng), wire)
        with np.errstate(all="ignore"):  # reported just below, as an error
            wanted = learning.targets(self._layout, days, learning.replay(self.target, days))
            loss = learning.backpropagate(self.network, days, wanted, wire)
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"the loss is {loss}; check that the env's observations and rewards are finite, "
                "or lower learning_rate"
            )
        if self._schedule.blind(self.iteration):
            clock = self.network.layers["embedding"].weight_gradient[:, self._layout.clock]
            clock[:, 1:] = 0  # so these embeddings stay zero
        self._optimizer.step(self.network.gradient, self._schedule.learning_rate(self.iteration))
        if config.batch_norm:
            counts = learning.node_counts(self.network, days)
            self.network.track_moments([day.forward for day in days], counts)

        self.iteration += 1
        if self.iteration % config.target_every == 0:
            self.target.copy_from(self.network)
        row = {"training_return": float(returns(days).mean()), "loss": loss}
        if self._schedule.scores_after(self.iteration):
            row |= self._score_and_keep()
        if self._schedule.ends_tryout(self.iteration) and not self._optimal:
            self._begin_stage()
        return row

    def team(self) -> Team:
        """With `keep_best`, the best team scored so far; otherwise, or before any, the latest."""
        return Team(self._chosen())

    @torch.inference_mode()
    def summary(self) -> dict[str, float]:
        """The return of `team()`. If it must be sampled, that is on games not used to choose it."""
        return scoring.score(self._chosen(), self._env, self._batch, "test")

    def state_dict(self) -> dict[str, Any]:
        tensors = self._tensors(self._chosen())
        return {
            "iteration": self.iteration,
            "best_return": self._best_return,
            "optimal": self._optimal,
            **{name: tensor.cpu().clone().contiguous() for name, tensor in tensors.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Without its `training_only` keys, a state goes on from the team's weights."""
        tensors = self._tensors(self._best)
        known_keys("entry of the state", state, [*tensors, "iteration", "best_return", "optimal"])
        slim = not any(name.startswith(self.training_only) for name in state)
        if slim:
            tensors = {name: own for name, own in tensors.items() if name.startswith("team.")}
        for name, own in tensors.items():
            given = state.get(name)
            if not isinstance(given, Tensor) or (given.shape, given.dtype) != (
                own.shape,
                own.dtype,
            ):
                found = (
                    f"{given.dtype} {tuple(given.shape)}" if isinstance(given, Tensor) else given
                )
                raise ValueError(f"{name} must be {own.dtype} {tuple(own.shape)}, got {found}")
            if not given.isfinite().all():
                raise ValueError(f"{name} must be finite, got NaN or infinity")
        best = state.get("best_return")
        self.iteration, self._best_return, self._optimal = (
            whole("iteration", state.get("iteration"), 0),
            None if best is None else real("best_return", best, -math.inf),
            flag("optimal", state.get("optimal")),
        )
        for name, own in tensors.items():
            own.copy_(state[name])
        if slim:
            self._return_to_best()
            self._optimizer.reset()

    def _exploration(self, rng: np.random.Generator) -> Exploration:
        config, layout = self.config, self._layout
        decay, message_epsilon, habit = self._schedule.decay(self.iteration), 0.0, None
        if isinstance(config, RIALConfig) and layout.message_values:
            message_epsilon = config.message_epsilon
            # Until someone listens, all messages are worth the same, and the greedy one drifts.
            if config.habits and self._schedule.in_tryout(self.iteration):
                own = generator(
                    config.seed, "comm", "habit", self.iteration // config.tryout_epochs
                )
                habit = own.standard_normal((layout.input_size, layout.message_values), np.float32)
                habit[layout.clock] = 0
        return Exploration(rng, decay * config.epsilon, decay * message_epsilon, habit)

    def _batch(self) -> Games:
        if self._games is None:
            self._games = make_games(self._env, self._layout, self.config.batch_size)
        return self._games

    def _begin_stage(self) -> None:
        """New weights, unless tryouts have just ended and their winner goes on."""
        if self._best_return is None or self._schedule.in_tryout(self.iteration):
            self.network.initialise(generator(self.config.seed, "comm", "weights", self.iteration))
            self.target.copy_from(self.network)
        else:
            self._return_to_best()
        self._optimizer.reset()

    def _return_to_best(self) -> None:
        self.network.copy_from(self._best)
        self.target.copy_from(self._best)

    def _score_and_keep(self) -> dict[str, float]:
        found = scoring.score(self.network, self._env, self._batch, "validation")
        mean = found["greedy_return"]
        if self.config.keep_best and (self._best_return is None or mean > self._best_return):
            self._best.copy_from(self.network)
            self._best_return = mean
            self._optimal = "ci95_low" not in found and found.get("score") == 1
        elif self._schedule.refining(self.iteration):
            # One wrong message can undo a protocol, and its listeners then soon stop listening.
            self._return_to_best()
        return {name: found[name] for name in ("greedy_return", "score") if name in found}

    def _chosen(self) -> Network:
        return self.network if self._best_return is None else self._best

    def _tensors(self, team: Network) -> dict[str, Tensor]:
        networks = {"team": team, "online": self.network, "target": self.target}
        return {
            **{
                f"{role}.{name}": tensor
                for role, network in networks.items()
                for name, tensor in network.tensors().items()
            },
            "optimizer.mean_square": self._optimizer.mean_square,
            "optimizer.velocity": self._optimizer.velocity,
        }


class RIALTrainer(CommTrainer):
    """Reinforced inter-agent learning: no gradient passes between agents."""

    config: RIALConfig


class DIALTrainer(CommTrainer):
    """Differentiable inter-agent learning: a message learns from the loss of those who hear it."""

    config: DIALConfig
