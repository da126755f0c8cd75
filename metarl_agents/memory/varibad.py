"""VariBAD: a policy that acts on a learned belief (Zintgraf et al. 2020, arXiv 1910.08348).

1. A recurrent encoder turns the trial so far into a belief: a normal over a few numbers.
2. A decoder predicts all the trial's rewards, past and future, from a sample of each belief. Both
   are trained on the evidence lower bound, in which each belief's prior is the one before it.
3. The policy sees the observation and the belief, and is trained as RL² is: by PPO on whole trials
   of new tasks, for their total reward. It sends no gradient into the belief.
"""

from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from metarl_agents.interface import Step
from metarl_agents.memory.acting import Clock, Decisions
from metarl_agents.memory.batches import Batch
from metarl_agents.memory.config import VariBADConfig
from metarl_agents.memory.networks import Policy, StepPolicy, mlp, prepare_memory, recall
from metarl_agents.memory.rl2 import RL2
from metarl_agents.rl.layers import LSTM, Linear
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator

_SAMPLES = 64
"""Of a belief, in `expected_rewards`."""


class VariBADPolicy(StepPolicy):
    """Its states are the policy's hidden layer, then the belief's means and log deviations."""

    memory: nn.Module
    belief_centre: Tensor
    belief_unit: Tensor

    def __init__(
        self,
        spaces: Spaces,
        config: VariBADConfig,
        rng: np.random.Generator,
        memory: nn.Module | None = None,
        encoder: nn.Module | None = None,
    ) -> None:
        width, size = config.hidden_size, config.belief_size
        super().__init__(spaces, width, rng, encoder)
        self.state_size = width + 2 * size
        self.memory = LSTM(width, config.memory_size, rng) if memory is None else memory
        embedded, recalled = prepare_memory(self.memory, width)
        self.embedding = self.first_layer(self.step_size, embedded, rng)
        self.belief = Linear(recalled, 2 * size, rng, gain=3.0)
        with torch.no_grad():  # Narrow beliefs at first, or the decoder learns to ignore them.
            self.belief.weight[size:] /= 30
            self.belief.bias[size:] = -1
        self.register_buffer("belief_centre", self.belief.bias.detach().clone())
        self.register_buffer("belief_unit", torch.ones(2 * size, dtype=torch.float32))
        self.hidden = mlp(self.first_layer(self.seen_size + 3 + 2 * size, width, rng), rng)
        # The decoder: reward = decode_task(a sample of the belief) · decode_step(s, a, s′)
        task_features = mlp(Linear(size, width, rng, gain=1.1), rng)
        self.decode_task = nn.Sequential(task_features, Linear(width, width, rng, gain=0.1))
        step_size = 2 * self.seen_size + spaces.output_size + 1
        self.decode_step = mlp(self.first_layer(step_size, width, rng), rng)

    def forward(
        self, inputs: tuple[Tensor, ...], memory: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        observations, last_steps, times = inputs
        seen = self.encode(observations)
        embedded = self.embedding(self.whole_step(seen, last_steps, times)).relu()
        recalled, memory = recall(self.memory, embedded, memory, cleared)
        belief = self.belief(recalled)
        standard = (belief.detach() - self.belief_centre) / self.belief_unit
        hidden = self.hidden(torch.cat([seen, times, standard], dim=-1))
        return self.outputs(hidden), torch.cat([hidden, belief], dim=-1), memory

    def values(self, inputs: tuple[Tensor, ...], outputs: Tensor, states: Tensor) -> Tensor:
        return super().values(inputs, outputs, states[..., : self.critic.in_features])

    def transitions(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """The decoder's features of each step but a trial's last, and its standardised reward."""
        observations, last_steps, times = inputs
        seen, size = self.encode(observations), self.actor.out_features
        parts = (seen[:-1], last_steps[1:, :, :size], seen[1:], times[1:, :, -1:])
        return self.decode_step(torch.cat(parts, dim=-1)), last_steps[1:, :, size]


class VariBAD(RL2):
    """A policy that acts on its belief about the task, which it learns by predicting rewards.

    It takes `memory=` and `encoder=` as RL2 does.
    """

    Config = VariBADConfig

    def make_policy(self, rng: np.random.Generator, **modules: nn.Module) -> Policy:
        return VariBADPolicy(self.spaces, self.config, rng, **modules)

    def step(self) -> dict[str, float]:
        """Beliefs drift as they are learned, so the policy reads them in the last batch's units."""
        metrics, policy = super().step(), cast(VariBADPolicy, self.policy)
        policy.belief_centre.copy_(self._beliefs.mean(0))
        policy.belief_unit.copy_(self._beliefs.var(0, correction=0).add(1).sqrt())
        return metrics

    def make_batch(self, tasks: Any, played: Episodes, decisions: Decisions, *rest: Any) -> Batch:
        batch = super().make_batch(tasks, played, decisions, *rest)
        self._beliefs = decisions.states[..., self.config.hidden_size :][batch.alive]
        return batch

    @torch.no_grad()
    def expected_rewards(self, states: ArrayLike, steps: Step) -> NDArray[np.float64]:
        """What each belief expects each step to pay, (beliefs, steps), by the decoder.

        It learned from the steps that the policy chose, so it is optimistic about untried ones.

        Args:
            states: Rows of a history that was kept with `record="states"`.
            steps: A batch of steps, played or not. Their rewards are not read. After an
                episode's end, the next observation is the first of the next episode.
        """
        policy, spaces, device = cast(VariBADPolicy, self.policy), self.spaces, self.config.device
        rows = torch.as_tensor(np.asarray(states, np.float32), device=device)
        if rows.shape[1:] != (self.state_size,):
            raise ValueError(f"states must be (beliefs, {self.state_size}), got {(*rows.shape,)}")
        means, log_stds = rows[:, self.config.hidden_size :].chunk(2, dim=-1)
        shape = (_SAMPLES, 1, means.shape[1])
        noise = means.new_tensor(generator(self.config.seed, "beliefs").standard_normal(shape))
        tasks = policy.decode_task(means + log_stds.exp() * noise).mean(0)

        actions, scales = spaces.encode_actions(steps.action), self.measured_scales()
        clock = Clock(len(actions), 2, 2)
        experience = self.make_experience(spaces, scales, clock, None)
        before = experience.inputs(spaces.encode(steps.observation), None)
        experience.add(Step(None, actions, np.zeros(clock.trials), None, steps.done))
        clock.tick(np.asarray(steps.done, np.bool_))
        after = experience.inputs(spaces.encode(steps.next_observation), None)
        inputs = tuple(means.new_tensor(np.stack(pair)) for pair in zip(before, after, strict=True))
        standardised = (tasks @ policy.transitions(inputs)[0][0].T).numpy(force=True)
        return np.asarray(scales.reward_centre + scales.reward_unit * standardised, np.float64)

    def further_losses(self, batch: Batch, states: Tensor) -> Tensor | float:
        return self.belief_loss(batch, states) + super().further_losses(batch, states)

    def belief_loss(self, batch: Batch, states: Tensor) -> Tensor:
        """The negative ELBO of each step's belief, over the steps in a trial, averaged."""
        policy: Any = self.policy
        means, log_stds = states[..., self.config.hidden_size :].chunk(2, dim=-1)
        noise = torch.from_numpy(self.rng.standard_normal(means.shape, np.float32))
        tasks = policy.decode_task(means + log_stds.exp() * noise.to(means.device))

        steps, rewards = policy.transitions(batch.inputs)
        steps, rewards = steps * batch.alive[1:, :, None], rewards * batch.alive[1:]
        # Σₖ (task[t] · step[k] − reward[k])², multiplied out so that no pair (t, k) is formed.
        gram = torch.einsum("kni,knj->nij", steps, steps)
        paid = torch.einsum("kni,kn->ni", steps, rewards)
        fitted = torch.einsum("tni,nij->tnj", tasks, gram)
        errors = (tasks * (fitted - 2 * paid)).sum(-1) + rewards.square().sum(0)

        def before(values: Tensor) -> Tensor:  # the first belief's prior is the standard normal
            return torch.cat([torch.zeros_like(values[:1]), values[:-1]])

        belief = Normal(means, log_stds.exp(), validate_args=False)
        prior = Normal(before(means), before(log_stds).exp(), validate_args=False)
        changes = kl_divergence(belief, prior).sum(-1)
        return batch.mean(errors + self.config.kl_weight * changes) / len(states)
