"""PPO on whole trials, which is how both RL² and RL³ learn.

A trial is `trial_episodes` episodes of one task. The policy's memory lasts for the trial, and the
objective is the trial's total reward, so the policy is paid for finding out what the task is.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from metarl_agents.memory.acting import Clock, Decision, Experience, Recorder, Trials
from metarl_agents.memory.batches import Batch, make_batch
from metarl_agents.memory.config import MemoryConfig
from metarl_agents.memory.networks import Policy
from metarl_agents.memory.scales import Scales
from metarl_agents.rl.distributions import distribution_for
from metarl_agents.rl.ppo import PPO, clipped_surrogate
from metarl_agents.rl.rollouts import Episodes, TaskEnvs
from metarl_agents.rl.spaces import Spaces
from metarl_agents.rl.states import check_tensors
from metarl_envs.checks import fits, whole
from metarl_envs.streams import generator

_FIRST_TRIALS = 32
"""Played before the first iteration, to measure the env's scales."""
_SUMMARY_TRIALS = 2_000
_SUMMARY_STEPS_NATIVE = 100_000
_SUMMARY_STEPS_COPIED = 20_000


class TrialTrainer(ABC):
    """An algorithm adds its policy, and what that policy is told of the trial so far."""

    uses_lanes = True
    reads_rewards = True
    modules = ("memory",)
    curves = ("last_episode_return", "first_episode_return")
    training_only = ("optimiser",)

    def __init__(self, env: Any, config: MemoryConfig, memory: nn.Module | None = None) -> None:
        self.config, self.iteration = config, 0
        self._envs = TaskEnvs(env, config.scale_actions)
        self._envs.check_has_tasks()
        self.spaces = self._envs.spaces
        self._check_size(config.tasks or 1, config.trial_episodes)
        self.scales = Scales.unmeasured(self.spaces.input_size)
        self.policy = self.make_policy(memory, generator(config.seed, "policy")).to(config.device)
        self._ppo = PPO({})

    @abstractmethod
    def make_policy(self, memory: nn.Module | None, rng: np.random.Generator) -> Policy: ...

    @abstractmethod
    def make_experience(self, spaces: Spaces, scales: Scales, clock: Clock) -> Experience: ...

    @abstractmethod
    def spaces_of(self, observations: Any, actions: Any) -> Spaces:
        """How it reads an env with these spaces. Those that it cannot play are refused."""

    @property
    def finished(self) -> bool:
        return self.iteration >= self.config.iterations

    def step(self) -> dict[str, float]:
        """Play a trial on each of some new tasks, and take PPO's steps on them."""
        config, rng = self.config, generator(self.config.seed, "trials", self.iteration)
        scales = self._measured_scales()
        count = config.pace(scales.longest, scales.trial_length).tasks
        self._check_size(count, round(scales.trial_length))
        played, decisions = self._play(count, scales, rng)
        scales = scales.including(played)
        batch = make_batch(played, decisions, self.policy, self.spaces, scales, config)
        share, in_order = config.decay(self.iteration), self.policy.memory is not None
        randomness = self._randomness(batch)
        # A fixed bonus stalls sparse rewards, or else lets dense ones end exploration too soon.
        bonus = max(0.0, share * config.min_randomness - randomness)
        self._optimiser().step(
            partial(self.loss, entropy_bonus=bonus),
            batch.minibatches(config.epochs, config.minibatches, in_order, rng),
            share * config.learning_rate,
        )
        self.scales, self.iteration = scales, self.iteration + 1
        self.policy.cooling.fill_(config.decay(self.iteration) ** (-1 / 3))
        return {**_mean_returns(played), "randomness": randomness}

    def loss(self, batch: Batch, entropy_bonus: float) -> Tensor:
        """The critic's squared error, less the clipped surrogate and the entropy bonus."""
        config, policy = self.config, self.policy
        outputs, hidden, _ = policy(batch.inputs, None, batch.cleared)
        distribution = distribution_for(self.spaces, outputs, policy.log_std, batch.masks)
        log_ratios = distribution.log_prob(batch.actions) - batch.log_probs
        gains = clipped_surrogate(log_ratios, batch.advantages, config.clip)
        if entropy_bonus:
            gains = gains + entropy_bonus * distribution.entropy()
        errors = batch.reach * policy.values(batch.inputs, outputs, hidden) - batch.returns
        return batch.mean(config.value_weight * errors.square() - gains)

    def begin(
        self, spaces: Spaces, scales: Scales, clock: Clock, rng: np.random.Generator
    ) -> Trials:
        """The policy with an empty memory, at the start of the trials that `clock` counts."""
        experience = self.make_experience(spaces, scales, clock)
        return Trials(self.policy, spaces, experience, clock, rng, self.config.clear_memory)

    def summary(self) -> dict[str, float]:
        """Mean returns on validation tasks, beside an episode's optimum if the env states it."""
        scales, native = self._measured_scales(), self._envs.native
        steps = _SUMMARY_STEPS_NATIVE if native else _SUMMARY_STEPS_COPIED
        count = min(_SUMMARY_TRIALS, max(8, round(steps / scales.trial_length)))
        rng = generator(self.config.seed, "summary")
        tasks = self._envs.sample_tasks(count, rng, "validation")
        scores = _mean_returns(self._play(count, scales, rng, tasks)[0])
        if native and (best := self._envs.source.env.unwrapped.optimal_values(tasks)) is not None:
            scores["optimal_episode_return"] = float(best.mean())
        return scores

    def state_dict(self) -> dict[str, Any]:
        weights = {name: value.cpu().clone() for name, value in self.policy.state_dict().items()}
        return {
            "policy": weights,
            "optimiser": self._optimiser().state_dict(),
            "scales": self.scales.state_dict(),
            "iteration": self.iteration,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore a `state_dict`. One that does not fit is refused, and nothing changes."""
        iteration = whole("iteration", state["iteration"], 0)
        scales = self.scales.restored(state["scales"])
        check_tensors(state["policy"], self.policy.state_dict(), "policy.")
        self._optimiser().load_state_dict(state.get("optimiser", {}))
        self.policy.load_state_dict(state["policy"])
        self.scales, self.iteration = scales, iteration

    def measure(self, played: Episodes) -> Scales:
        """The scales of an env, from the untrained policy's first trials on it."""
        return self.scales.including(played)

    def _check_size(self, trials: int, steps: int) -> None:
        widths = (self.spaces.input_size, self.spaces.output_size, self.config.hidden_size)
        fits(f"a batch of {trials:,} trials of {steps:,} steps", trials * steps * max(widths))

    def _measured_scales(self) -> Scales:
        if self.scales.steps:
            return self.scales
        count = min(_FIRST_TRIALS, self.config.tasks or _FIRST_TRIALS)
        rng = generator(self.config.seed, "scales")
        return self.measure(self._play(count, self.scales, rng)[0])

    def _play(
        self, count: int, scales: Scales, rng: np.random.Generator, tasks: Any = None
    ) -> tuple[Episodes, Decision]:
        config, episodes = self.config, self.config.trial_episodes
        actor = Recorder(
            lambda rows: self.begin(self.spaces, scales, Clock(rows, episodes, scales.longest), rng)
        )
        tasks = self._envs.sample_tasks(count, rng) if tasks is None else tasks
        played = self._envs.play(tasks, actor, rng, 1, episodes, config.max_steps)
        return played, actor.decisions()

    def _randomness(self, batch: Batch) -> float:
        """Entropy as a share of that of uniform legal actions; for a Box, the noise's deviation."""
        if self.policy.log_std is not None:
            return self.policy.log_std.mean().exp().item()
        flat = batch.log_probs.new_zeros(self.spaces.output_size)
        most = batch.mean(distribution_for(self.spaces, flat, masks=batch.masks).entropy()).item()
        return -batch.mean(batch.log_probs).item() / most if most > 0 else 1.0

    def _optimiser(self) -> PPO:
        """Adam starts afresh if a layer of the policy has been replaced."""
        parameters = dict(self.policy.named_parameters())
        if [*map(id, parameters.values())] != [*map(id, self._ppo.parameters.values())]:
            self._ppo = PPO(parameters, self.config.max_grad_norm, betas=(0.9, 0.99))
        return self._ppo


def _mean_returns(played: Episodes) -> dict[str, float]:
    returns = played.episode_returns()[:, 0].mean(axis=0)
    return {
        "trial_return": float(returns.sum()),
        "first_episode_return": float(returns[0]),
        "last_episode_return": float(returns[-1]),
    }
