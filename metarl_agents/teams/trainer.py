"""Recurrent PPO for a team (Schulman et al. 2017), with one network for all agents. An iteration

1. plays `batch_size` games to their ends, sampling each choice;
2. estimates each agent's advantages, from its rewards and the critic's `values`;
3. takes `epochs` gradient steps on `loss`, each through all steps of all these games.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.layout import Layout, Turn
from metarl_agents.comm.learner import TeamLearner
from metarl_agents.comm.norms import training
from metarl_agents.comm.targets import ReturnScale
from metarl_agents.rl.distributions import NEVER
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.ppo import PPO, clipped_surrogate
from metarl_agents.teams.batch import Batch, Move
from metarl_agents.teams.config import TeamPPOConfig
from metarl_agents.teams.credit import lambda_returns
from metarl_agents.teams.policy import Outputs, Policy
from metarl_agents.teams.team import LinkedTeam, PolicyTeam

_MAX_GRAD_NORM, _VALUE_WEIGHT = 1.0, 0.5
_ENTROPY_GAIN = 2.0
"""The entropy bonus weighs this much for each unit by which the policy falls short of its floor."""
_SURENESS_COST = 0.12
"""On the variance of a speaker's logits. Once a softmax is sure of itself, no gradient moves it."""


class TeamPPO(TeamLearner):
    """A subclass changes the `values`, what agents `observe` in training, or the network."""

    config: TeamPPOConfig
    network: Policy  # type: ignore[assignment]
    training_only = (*TeamLearner.training_only, "optimizer")
    policy_class: ClassVar[type[Policy]] = Policy
    messages_are_actions: ClassVar[bool] = True
    """Whether the symbols of the env's channel learn by the policy gradient."""

    def build(self, env: EnvSource, **modules: nn.Module) -> None:  # type: ignore[override]
        for name, module in modules.items():
            if not isinstance(module, nn.Module):
                raise TypeError(f"{name} must be an nn.Module, got {module!r:.60}")
        self.state_size, self.scale = self.config.width, ReturnScale()
        super().build(env, nn.ModuleDict(modules) if modules else None)

    def make_network(self, given: Any) -> Any:
        """`given` holds the user's modules by name."""
        layout = Layout(self.games, self.config, skips=not self.config.sends_vectors)
        given = given or nn.ModuleDict()
        link = given["link"] if "link" in given else self.make_link()
        return self.policy_class(layout, self.config, given, link)

    def make_link(self) -> nn.Module | None:
        """From all agents' states to what each one hears, if the team passes vectors."""
        return None

    def observe(self, turn: Turn, last: Move | None) -> Tensor | None:
        """What takes the place of the turn's observations in training, if anything."""
        return None

    def values(self, batch: Batch, outputs: Outputs) -> Tensor:
        """(rows,): the critic's estimate of each agent's return, in the units of `self.scale`."""
        raise NotImplementedError

    @property
    def remaining(self) -> float:
        """Falls from 1 to 0 over what follows the restarts. All schedules go by it."""
        return 1 - self.restarts.refinement(self.progress)

    @property
    def control_noise(self) -> float:
        """The deviation of `Box` actions in training, where [-1, 1] spans their bounds."""
        return 0.1 + 0.5 * self.config.randomness * self.remaining

    @property
    def sureness(self) -> float:
        """The deviation of message logits over the games, in a policy that standardises them."""
        return float(6 / 3**self.remaining)

    def epoch(self, rng: np.random.Generator) -> dict[str, float]:
        config, users = self.config, (self.extras, self.network.given)
        with training(self.network, users, config.batch_size), np.errstate(invalid="ignore"):
            batch = Batch(self, rng)
            scale = self.scale.updated(batch.played, config.discount)
            randomness = self.prepare(batch, scale)

            # The entropy bonus sets in as far as an agent, at a step, is less random than it should
            # be. One bonus for all would let an agent's noise make up for another's sureness.
            quiet = self.restarts.quiet
            floor = config.randomness * (1.25 * self.remaining - 0.25) * (0.5 if quiet else 1)
            self.entropy_weight = _ENTROPY_GAIN * (floor - batch.rows("randomness")).clamp(min=0)
            self.signalling_weight = (
                (not quiet) * config.signalling * max(2 * self.remaining - 1, 0)
            )

            rate = config.learning_rate * (0.1 + 0.9 * self.remaining)
            loss = self.optimizer.step(self.loss, batch.passes(config.epochs), rate)
        self.scale, mean = scale, float(batch.played.returns.mean())
        return {"training_return": mean, "loss": loss, "randomness": randomness}

    @torch.no_grad()
    def prepare(self, batch: Batch, scale: ReturnScale) -> float:
        """Add `log_probs`, `targets`, `advantages` and `randomness`, and give the last for all.

        That is the entropy over its greatest value, for each step and agent over the games.
        """
        arrays = batch.arrays
        outputs = self.network.split(self.network.outputs(batch.rows(batch.states)))
        log_probs, entropies, greatest = self.likelihoods(batch, outputs)
        values = batch.spread(self.values(batch, outputs)).numpy(force=True)
        offsets = np.array(scale.means[: len(values)])[:, None, None]
        returns = lambda_returns(
            batch.played,
            offsets + scale.deviation * values.astype(float),
            arrays["acting"],
            self.config,
        )
        targets = ((returns - offsets) / scale.deviation).astype(np.float32)
        gains = (targets - values)[arrays["choosing"]]
        mean, deviation = (gains.mean(), gains.std() + 1e-6) if len(gains) else (0, 1)
        arrays["advantages"] = (targets - values - mean) / deviation * arrays["choosing"]
        arrays |= {"targets": targets, "log_probs": batch.spread(log_probs).numpy(force=True)}
        entropy, most = (batch.spread(part).sum(1, True) + 1e-9 for part in (entropies, greatest))
        arrays["randomness"] = np.broadcast_to((entropy / most).numpy(force=True), values.shape)
        return float(entropy.sum() / most.sum())

    def loss(self, batch: Batch) -> Tensor:
        """What a gradient step lowers. Tensors have a row for each step that an agent took."""
        outputs = self.network.split(self.network.outputs(batch.rows(batch.states)))
        log_probs, entropies, _ = self.likelihoods(batch, outputs)
        log_ratios = log_probs - batch.rows("log_probs")
        gains = clipped_surrogate(log_ratios, batch.rows("advantages"), self.config.clip)
        errors = (self.values(batch, outputs) - batch.rows("targets")).square()
        loss = (_VALUE_WEIGHT * errors - gains - self.entropy_weight * entropies).mean()
        if self.signalling_weight:
            loss = loss - self.signalling_weight * self.signalling(batch, outputs)
        return loss + self.extra_loss(batch.steps()) if self.has_extra_loss else loss

    def signalling(self, batch: Batch, outputs: Outputs) -> Tensor:
        """The bonus for speaking."""
        if not batch.arrays["speaking"].any():
            return outputs.messages.new_zeros(())
        cost = _SURENESS_COST * outputs.messages[batch.rows("speaking")].var(1).mean()
        return batch.information(batch.spread(outputs.messages)) - cost

    def likelihoods(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, Tensor, Tensor]:
        """(rows,) each: log π of what was chosen, π's entropy, and the most that this could be.

        The entropy is that of the discrete actions and symbols, without the gate.
        """
        heads = [(outputs.actions, "legal_actions", "actions")]
        if self.messages_are_actions and self.layout.num_messages > 1:
            heads.append((outputs.messages, "alphabet", "messages"))
        log_probs = outputs.gates.log_softmax(1).gather(1, batch.rows("gates")[:, None])[:, 0]
        entropies = greatest = torch.zeros_like(log_probs)
        for logits, allowed, chosen in heads:
            logs = logits.where(legal := batch.rows(allowed), NEVER).log_softmax(1)
            log_probs = log_probs + logs.gather(1, batch.rows(chosen)[:, None])[:, 0]
            entropies = entropies - (logs.exp() * logs).sum(1)
            greatest = greatest + legal.sum(1).to(logs).log()
        if size := outputs.controls.shape[1]:  # a normal density, but for its constant
            own = self.network.tensor(np.arange(size) < self.network.control_sizes[:, None])
            misses = (batch.rows("controls") - outputs.controls) * own[batch.rows("agents")]
            log_probs = log_probs - (misses / self.control_noise).square().sum(1) / 2
        return log_probs, entropies, greatest

    def playing(self, network: Any) -> PolicyTeam:
        return (PolicyTeam if network.link is None else LinkedTeam)(network)

    def reset_optimizer(self) -> None:
        self.optimizer = PPO(self.network.named_parameters(), _MAX_GRAD_NORM, (0.9, 0.99))

    def state_dict(self) -> dict[str, Any]:
        own = {"scale": asdict(self.scale), "optimizer": self.optimizer.state_dict()}
        return super().state_dict() | own

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.scale = ReturnScale(**state["scale"])
        self.optimizer.load_state_dict(state.get("optimizer", {}))
