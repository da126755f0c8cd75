"""RL²: a recurrent policy that reads its last action and reward (Duan et al., arXiv 1611.02779).

A trial is `trial_episodes` episodes of one task. The policy's memory lasts for the trial, and the
objective is the trial's total reward, so the policy is paid for finding out what the task is.
The paper maximises it with TRPO; this uses PPO.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metarl_agents.interface import Step
from metarl_agents.memory.acting import Clock, Decisions, Experience, Floats, Masks
from metarl_agents.memory.associative import Associative
from metarl_agents.memory.base import TrialAgent, mean_returns
from metarl_agents.memory.batches import Batch
from metarl_agents.memory.config import RL2Config
from metarl_agents.memory.networks import (
    PaperPolicy,
    Policy,
    StepPolicy,
    prepare_memory,
    recall,
)
from metarl_agents.memory.scales import BOUND, Scales
from metarl_agents.rl.advantages import discounted_sums, gae, normalised
from metarl_agents.rl.distributions import distribution_for
from metarl_agents.rl.extras import Steps
from metarl_agents.rl.layers import LSTM, Linear
from metarl_agents.rl.ppo import clipped_surrogate
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator


class LastStep:
    """What the policy reads: the observation, the step before it, and the time.

    The step before is its action (one-hot if discrete), its reward and their product. The time is
    the shares of the trial and of the episode that are left, and whether an episode has just begun.
    `scales` standardises the rewards and, unless they go to a user's encoder, the observations.
    """

    def __init__(self, spaces: Spaces, scales: Scales, clock: Clock, standardise: bool) -> None:
        self._spaces, self._scales, self._clock = spaces, scales, clock
        self._standardise, self._starts = standardise, np.cumsum([0, *spaces.choices[:-1]])
        self._actions = np.zeros((clock.trials, spaces.output_size), np.float32)
        self._rewards = np.zeros((clock.trials, 1), np.float32)

    def inputs(self, observations: Floats, masks: Masks) -> tuple[Floats, ...]:
        clock, actions, rewards = self._clock, self._actions, self._rewards
        times = (clock.share_left(), clock.steps_after() / clock.horizon, clock.step == 0)
        return (
            self._scales.observations(observations) if self._standardise else observations,
            np.concatenate([actions, rewards, actions * rewards], axis=1),
            np.array(times, np.float32).T,
        )

    def add(self, step: Step) -> None:
        self._rewards[:, 0] = self._scales.rewards(step.reward)
        if self._spaces.choices:
            self._actions[:] = 0
            columns = step.action.reshape(len(self._actions), -1) + self._starts
            np.put_along_axis(self._actions, columns, 1, axis=1)
        else:  # as the env took it, within its bounds
            self._actions[:] = self._spaces.encode_actions(self._spaces.decode(step.action))
            self._actions.clip(-BOUND, BOUND, out=self._actions)

    def forget(self, trials: NDArray[np.bool_]) -> None:
        self._actions[trials] = self._rewards[trials] = 0


class RL2Policy(StepPolicy):
    """A layer embeds the step for the memories; a second reads them all, for actor and critic."""

    memory: nn.Module

    def __init__(
        self,
        spaces: Spaces,
        config: RL2Config,
        rng: np.random.Generator,
        memory: nn.Module | None = None,
        encoder: nn.Module | None = None,
    ) -> None:
        width = config.hidden_size
        super().__init__(spaces, width, rng, encoder)
        self.memory = LSTM(width, config.memory_size, rng) if memory is None else memory
        embedded, recalled = prepare_memory(self.memory, width)
        self.embedding = Linear(self.step_size, embedded, rng, gain=(self.step_size / 4) ** 0.5)
        self.associative = None
        if config.slots:
            self.associative = Associative(self.seen_size, embedded, config.slots, 16, rng)
            recalled += self.associative.output_size
        self.hidden = Linear(embedded + recalled, width, rng, gain=1.4)

    def forward(
        self, inputs: tuple[Tensor, ...], memory: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        observations, last_steps, times = inputs
        recurrent, table = memory or (None, None)
        seen = self.encode(observations)
        embedded = self.embedding(torch.cat([seen, last_steps, times], dim=-1)).relu()
        recalled, recurrent = recall(self.memory, embedded, recurrent, cleared)
        parts = [embedded, recalled]
        if self.associative is not None:
            read, table = recall(self.associative, torch.cat([seen, embedded], -1), table, cleared)
            parts.append(read)
        hidden = self.hidden(torch.cat(parts, dim=-1))
        # The norm keeps large, noisy steps from switching all the units off together.
        states = nn.functional.layer_norm(hidden, hidden.shape[-1:]).relu()
        return self.outputs(states), states, (recurrent, table)


class RL2(TrialAgent):
    """A policy that adapts in its memory, on any env.

    `memory=` takes a module like `nn.GRU` in place of the LSTM, and `encoder=` one from
    observations (rows, size) to features (rows, any). A subclass may override `loss`, or add
    `extra_modules` and `extra_loss`.
    """

    Config: ClassVar[Any] = RL2Config
    config: Any
    modules: ClassVar[tuple[str, ...]] = ("memory", "encoder")
    entropy_weight = 0.0

    def make_policy(self, rng: np.random.Generator, **modules: nn.Module) -> Policy:
        network = PaperPolicy if self.config.network == "paper" else RL2Policy
        return network(self.spaces, self.config, rng, **modules)

    def make_experience(
        self, spaces: Spaces, scales: Scales, clock: Clock, tasks: Sequence[Any] | None
    ) -> Experience:
        return LastStep(spaces, scales, clock, standardise=self.policy.encoder is None)

    def step(self) -> dict[str, float]:
        """Play a trial on each of some new tasks, and take PPO's steps on them."""
        config, scales = self.config, self.measured_scales()
        self.rng = rng = generator(config.seed, "trials", self.iteration)
        pace = config.pace(scales.longest, scales.trial_length, self.spaces)
        self.check_size(pace.tasks, scales.trial_length)
        tasks = self.envs.sample_tasks(pace.tasks, rng)
        played, decisions = self.play(tasks, scales, rng)

        scales = scales.including(played)
        batch = self.make_batch(tasks, played, decisions, scales)

        span = config.decay_iterations
        decay = max(1 - (self.iteration / span if span else self.progress), 0.03)
        # The entropy bonus is the shortfall from a floor that falls with the learning rate. A
        # fixed one stalls sparse rewards, or else lets dense ones end exploration too soon.
        randomness = self.randomness(batch)
        self.entropy_weight = max(0.0, decay * pace.min_randomness - randomness)
        whole_trials = self.memory is not None or self.has_extra_loss
        minibatches = batch.minibatches(pace.epochs, pace.minibatches, whole_trials, rng)
        self.ppo.step(self.loss, minibatches, decay * pace.learning_rate)

        self.scales = scales
        self.policy.inverse_temperature.fill_(decay ** (-1 / 3))
        return {**mean_returns(played), "randomness": randomness}

    @torch.no_grad()
    def make_batch(
        self, tasks: Sequence[Any], played: Episodes, decisions: Decisions, scales: Scales
    ) -> Batch:
        """The trials with their advantages. Credit runs across episodes, to the end of a trial."""
        config, alive, length = self.config, played.alive, scales.trial_length
        pace = config.pace(scales.longest, length, self.spaces)
        discount, gae_lambda = pace.discount, pace.gae_lambda

        def array(values: Tensor) -> NDArray[Any]:  # (steps, trials) as `played` is laid out
            return values.numpy(force=True).T[..., None]

        def tensor(values: NDArray[Any]) -> Tensor:  # and back
            dtype = np.float32 if values.dtype.kind == "f" else None
            ordered = np.ascontiguousarray(values[:, :, 0].swapaxes(0, 1), dtype)
            return torch.as_tensor(ordered, device=config.device)

        # Rewards are in units that give the discounted returns a mean square of 1.
        rewards = (played.rewards - scales.reward_offset) * alive
        rewards /= np.sqrt(np.square(discounted_sums(rewards, discount)[alive]).mean()) or 1.0
        # The critic values a whole trial; near the end, only a share of that is still ahead.
        horizons = max(1.0, length * (1 - discount))
        ahead = np.minimum(array(decisions.share_left) * horizons, 1) * alive
        critic = self.policy.values(decisions.inputs, decisions.outputs, decisions.states)
        values = ahead * array(critic)
        advantages = gae(rewards, values, discount, gae_lambda)
        advantages = normalised(advantages.reshape(1, -1, 1), alive.reshape(1, -1, 1), 1e-9)
        # The critic's targets look a tenth of a trial ahead, or news would be slow to travel back.
        returns = values + gae(rewards, values, discount, max(gae_lambda, 0.9, 1 - 10 / length))

        actions, ends = tensor(played.actions), tensor(played.ends)
        masks = None if played.masks is None else tensor(played.masks | ~alive[..., None])
        old = distribution_for(self.spaces, decisions.outputs, self.policy.log_std, masks)
        return Batch(
            inputs=decisions.inputs,
            cleared=ends.roll(1, 0) if config.clear_memory else None,
            masks=masks,
            actions=actions,
            rewards=tensor(played.rewards),
            log_probs=old.log_prob(actions),
            advantages=tensor(advantages.reshape(alive.shape)),
            returns=tensor(returns),
            ahead=tensor(ahead),
            alive=tensor(alive),
            observations=tensor(played.observations) if self.has_extra_loss else None,
            tasks=tasks if self.has_extra_loss and self.envs.has_tasks else None,
        )

    def loss(self, batch: Batch) -> Tensor:
        """The critic's squared error, less PPO's clipped surrogate and the entropy bonus."""
        config, policy = self.config, self.policy
        outputs, states, _ = policy(batch.inputs, None, batch.cleared)
        distribution = distribution_for(self.spaces, outputs, policy.log_std, batch.masks)
        log_ratios = distribution.log_prob(batch.actions) - batch.log_probs
        gains = clipped_surrogate(log_ratios, batch.advantages, config.clip)
        if self.entropy_weight:
            gains = gains + self.entropy_weight * distribution.entropy()
        errors = batch.ahead * policy.values(batch.inputs, outputs, states) - batch.returns
        loss = batch.mean(config.value_weight * errors.square() - gains)
        return loss + self.further_losses(batch, states)

    def further_losses(self, batch: Batch, states: Tensor) -> Tensor | float:
        """A subclass's `extra_loss`, if it has one."""
        if batch.observations is None:
            return 0.0
        played = (batch.observations, batch.actions, batch.rewards, batch.alive, batch.tasks)
        return self.extra_loss(Steps(self.policy.features(batch.inputs, states), *played))

    def randomness(self, batch: Batch) -> float:
        """Entropy as a share of that of uniform legal actions; for a Box, the noise's deviation."""
        if self.policy.log_std is not None:
            return self.policy.log_std.mean().exp().item()
        flat = batch.log_probs.new_zeros(self.spaces.output_size)
        most = batch.mean(distribution_for(self.spaces, flat, masks=batch.masks).entropy()).item()
        return -batch.mean(batch.log_probs).item() / most if most > 0 else 1.0
