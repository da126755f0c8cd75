"""The epoch that RIAL and DIAL share: deep recurrent Q-learning by a team, without replay."""

import copy
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.batch import Batch, Move
from metarl_agents.comm.config import QConfig
from metarl_agents.comm.histories import Histories
from metarl_agents.comm.layout import Turn
from metarl_agents.comm.learner import TeamLearner
from metarl_agents.comm.network import Network
from metarl_agents.comm.norms import training
from metarl_agents.comm.targets import ReturnScale, lambda_targets
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.states import check_tensors

_LARGEST_GRADIENT = 10.0
"""The paper's code clamps each entry to this."""


class QLearner(TeamLearner):
    """`RIAL` and `DIAL` add how a team acts in training, and its loss."""

    config: QConfig
    adam_beta: ClassVar[float]
    """Adam's first, its momentum."""
    helped_epochs: ClassVar[float] = np.inf
    """The help to speak fades over half of what follows the restarts, or about this many epochs."""
    annealing = 0.0
    """Rises from 0 to 1 over the last four fifths of what follows the restarts."""
    bonus_weight = _early = 0.0
    """Of the help to speak: 1 in a restart, unless it is quiet, and then falling to 0."""
    training_only = (*TeamLearner.training_only, "target", "optimizer")

    def build(self, env: EnvSource, encoder: nn.Module | None = None) -> None:
        self.state_size, self.scale = self.config.width, ReturnScale()
        super().build(env, encoder)

    def make_network(self, encoder: nn.Module | None) -> Network:
        for agent, spaces in zip(self.games.agents, self.games.spaces, strict=True):
            if not spaces.choices:
                raise TypeError(
                    f"{self.config.algorithm} needs Discrete or MultiDiscrete actions, but {agent} "
                    f"has {spaces.actions}"
                )
        layout = self.restarts.Layout(self.games, self.config, skips=self.config.clock > 0)
        return Network(layout, self.config, encoder)

    def draw_weights(self, restart: int) -> None:
        self.network.later_steps.fill_(0.1 if self.restarts.quiet else 1)
        super().draw_weights(restart)

    def reset_optimizer(self) -> None:
        # Frozen weights have no gradient and are passed over, until they are unfrozen.
        weights = [weight for weight in self.network.parameters() if weight.is_floating_point()]
        self.optimizer: torch.optim.Optimizer
        if self.config.optimizer == "adam":  # fused, it takes a third of the time
            self.optimizer = torch.optim.Adam(weights, betas=(self.adam_beta, 0.99), fused=True)
        else:
            self.optimizer = torch.optim.RMSprop(weights, foreach=True)
        self.target = self.frozen_copy() if self.config.target_every > 1 else None

    def act(
        self, turn: Turn, histories: Histories, last: Move | None, rng: np.random.Generator
    ) -> Move:
        """One step of every game of a batch in training. `last` is the move of the step before."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        """What an epoch's gradient step lowers, apart from `extra_loss`."""
        raise NotImplementedError

    def epoch(self, rng: np.random.Generator) -> dict[str, float]:
        """Play a batch of games, and take one gradient step on its loss."""
        config, refinement = self.config, self.restarts.refinement(self.progress)
        self.annealing = max(1.25 * refinement - 0.25, 0) if config.optimizer == "adam" else 0.0
        pace = max(2, self.iteration / (self.progress or 1) / self.helped_epochs)
        self._early = 0 if self.restarts.quiet else max(1 - pace * refinement, 0)
        self.bonus_weight = self._early if self.layout.num_messages > 1 else 0

        users = [
            self.extras,
            *(m.encoder for m in self.network.members if self.first_encoder is not None),
        ]
        # A reward that is not finite is reported by `_descend`, as an error.
        with training(self.network, users, config.batch_size), np.errstate(invalid="ignore"):
            batch = Batch(self, rng)
            self.new_scale = self.scale.updated(batch.played, config.discount)
            loss = self.loss(batch)
            if self.has_extra_loss:
                loss = loss + self.extra_loss(batch.steps())
            self._descend(loss)
        self.scale = self.new_scale
        if self.target is not None and (self.iteration + 1) % config.target_every == 0:
            self.target.load_state_dict(self.network.state_dict())
        return {"training_return": float(batch.played.returns.mean()), "loss": loss.item()}

    def targets(self, batch: Batch, values: Tensor, explored: Tensor) -> Tensor:
        """The Q(λ) target of each step, given what the target network `values` each step at."""
        scale = self.new_scale if self.config.scale_returns else ReturnScale()
        later, acting, off = (part.numpy(force=True) for part in (values, batch.acting, explored))
        targets = lambda_targets(batch.played.rewards.T, later, acting, off, scale, self.config)
        return torch.from_numpy(targets).to(values)

    def exploration(self, epsilon: float) -> float:
        """Under Adam, an epsilon is lowered by up to 80% toward two random choices in a game.

        As the help to speak fades, that becomes half a choice: each one is noise to the teammates.
        """
        if self.config.optimizer == "adam" and self.scale.length:
            most = (0.5 + 1.5 * self._early) / self.scale.length
            epsilon = min(epsilon, max(most, epsilon / 5))
        return epsilon * (1 - 0.9 * self.annealing)

    def _descend(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        (group,) = self.optimizer.param_groups
        gradients = [weight.grad.flatten() for weight in group["params"] if weight.grad is not None]
        if not (loss + torch.cat(gradients).sum()).isfinite():
            raise FloatingPointError(
                f"the loss is {loss.item()}, or its gradient not finite; check that the env's "
                "observations and rewards are finite, or lower learning_rate"
            )
        nn.utils.clip_grad_value_(group["params"], _LARGEST_GRADIENT, foreach=True)
        group["lr"] = self.config.learning_rate * (1 - 0.9 * self.annealing)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        own = {"scale": asdict(self.scale), "optimizer": self.optimizer.state_dict()["state"]}
        own |= {} if self.target is None else {"target": self.target.state_dict()}
        return super().state_dict() | copy.deepcopy(own)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "target" in state:
            check_tensors(state["target"], self.network.state_dict(), "target.")
        super().load_state_dict(state)
        self.scale = ReturnScale(**state["scale"])
        if self.target is not None and "target" in state:
            self.target.load_state_dict(state["target"])
        moments = copy.deepcopy(state.get("optimizer", {}))
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
