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
from metarl_agents.memory.config import Hyperparameters, RL2Config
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

_VALUE_SIZE = 16
"""How many numbers the associative memory keeps of each step."""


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
            self._actions[np.arange(len(columns))[:, None], columns] = 1
        else:  # as the env took it, within its bounds
            self._actions[:] = self._spaces.encode_actions(self._spaces.decode(step.action))
            self._actions.clip(-BOUND, BOUND, out=self._actions)

    def forget(self, trials: NDArray[np.bool_]) -> None:
        self._actions[trials] = self._rewards[trials] = 0


class RL2Policy(StepPolicy):
    """A layer embeds the step for two memories; a second reads them all, for actor and critic.

    One memory is an LSTM. The other is a table, which files each embedded step under the
    observation before it, and reads the mean and count of those filed under the present one.
    """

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
        embedded_size, recalled_size = prepare_memory(self.memory, width)
        self.embedding = self.first_layer(self.step_size, embedded_size, rng)
        self.associative = None
        if config.slots:
            self.associative = Associative(
                self.seen_size, embedded_size, config.slots, _VALUE_SIZE, rng
            )
            recalled_size += self.associative.output_size
        self.hidden = Linear(embedded_size + recalled_size, width, rng, gain=1.4)

    def forward(
        self, inputs: tuple[Tensor, ...], memory: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        """Logits (or means), the last layer and the new memory. All are (steps, trials, size)."""
        observations, last_steps, times = inputs
        recurrent, table = memory or (None, None)
        seen = self.encode(observations)
        embedded = self.embedding(self.whole_step(seen, last_steps, times)).relu()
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
        # Statistics of all play so far. The first call plays a few trials to measure them.
        config, scales = self.config, self.measured_scales()
        self.rng = rng = generator(config.seed, "trials", self.iteration)
        span = config.decay_iterations
        decay = max(1 - (self.iteration / span if span else self.progress), 0.03)
        hyper = config.hyperparameters(scales.longest, scales.trial_length, self.spaces, decay)
        self.check_size(hyper.tasks, scales.trial_length)
        tasks = self.envs.sample_tasks(hyper.tasks, rng)
        if not self.scales.steps:
            self.choose_exploration(tasks, scales)
        played, decisions = self.play(tasks, scales, rng)

        scales = scales.including(played)
        batch = self.make_batch(tasks, played, decisions, scales, hyper)

        # The entropy bonus is the shortfall from a floor that falls with the learning rate. A
        # fixed one stalls sparse rewards, or else lets dense ones end exploration too soon.
        randomness = self.randomness(batch)
        self.entropy_weight = max(0.0, decay * hyper.min_randomness - randomness)
        # A memory needs its trials whole. Without one, a minibatch is steps drawn at random.
        whole_trials = self.policy.memory is not None or self.has_extra_loss
        minibatches = batch.minibatches(hyper.epochs, hyper.minibatches, whole_trials, rng)
        self.ppo.step(self.loss, minibatches, decay * hyper.learning_rate)

        self.scales = scales  # only now, so that a step that fails changes nothing
        self.policy.set_inverse_temperature(decay ** (-1 / 3))  # from 1 to 3.2; a tuned schedule
        return {**mean_returns(played), "randomness": randomness}

    @torch.no_grad()
    def choose_exploration(self, tasks: Sequence[Any], scales: Scales) -> None:
        """Start by exploring much, unless less clearly earns more on the same tasks and draws.

        PPO's steps are local: from a wrong amount, they settle on never or on always exploring.
        """
        parameter, values = self.policy.exploration()
        if parameter is None or not parameter.requires_grad:
            return
        returns = []
        for value in values:
            parameter.fill_(value)
            played, _ = self.play(tasks, scales, generator(self.config.seed, "exploration"))
            returns.append(played.returns())
        gains = np.array(returns) - returns[0]
        errors = gains.std(axis=1) / len(tasks) ** 0.5
        parameter.fill_(values[int(np.argmax(gains.mean(axis=1) - 3 * errors))])

    @torch.no_grad()
    def make_batch(
        self,
        tasks: Sequence[Any],
        played: Episodes,
        decisions: Decisions,
        scales: Scales,
        hyper: Hyperparameters,
    ) -> Batch:
        """The trials with their advantages. Credit runs across episodes, to the end of a trial.

        The arrays of `played` are (trials, steps, 1, …), and all tensors are (steps, trials, …).
        """
        config, alive, length = self.config, played.alive, scales.trial_length
        discount, gae_lambda = hyper.discount, hyper.gae_lambda

        def array(values: Tensor) -> NDArray[Any]:
            return values.numpy(force=True).T[..., None]

        def tensor(values: NDArray[Any]) -> Tensor:
            dtype = np.float32 if values.dtype.kind == "f" else None
            ordered = np.ascontiguousarray(values[:, :, 0].swapaxes(0, 1), dtype)
            return torch.as_tensor(ordered, device=config.device)

        # Rewards lose their mean if episodes are equally long, where it cannot matter. Their unit
        # gives the discounted returns a mean square of 1.
        rewards = (played.rewards - scales.reward_offset) * alive
        rewards /= np.sqrt(np.square(discounted_sums(rewards, discount)[alive]).mean()) or 1.0
        # value = critic * ahead, where `ahead` is the steps left over the steps that count (those
        # of a trial, or 1 / (1 - discount) if fewer), and at most 1. So a value ends at 0.
        ahead = np.minimum(array(decisions.share_left) * max(1, length * (1 - discount)), 1) * alive
        # This critic reads only the states; RL³'s also needs the inputs and the likely action.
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
            cleared=ends.roll(1, 0) if config.clear_memory else None,  # the step after each end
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
