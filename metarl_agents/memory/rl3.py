"""RL³: RL² whose policy also reads value estimates (Bhatia et al. 2023, arXiv 2306.15909).

The estimates come from a model counted within the trial. Here one small network scores each action
from its own estimates, so the weights do not depend on the number of actions or states.

1. After each step, count it and take one sweep of value iteration on the counts (`Estimates.add`).
2. Before each step, describe every action by its Q-value and its visits (`Estimates.inputs`).
3. Act on the Q-values, as a learned network corrects them (`RL3Policy`).
4. Train that network as RL² does: PPO on whole trials of new tasks, for their total reward.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metarl_agents.interface import Step
from metarl_agents.memory.acting import Clock, Floats, Masks
from metarl_agents.memory.config import RL3Config
from metarl_agents.memory.counts import Counts
from metarl_agents.memory.networks import Policy, prepare_memory, recall
from metarl_agents.memory.rl2 import RL2
from metarl_agents.memory.scales import BOUND, Scales
from metarl_agents.rl.layers import LSTM, Linear
from metarl_agents.rl.rollouts import Episodes
from metarl_agents.rl.spaces import Spaces
from metarl_envs.checks import whole
from metarl_envs.limits import MAX_ACTIONS

_FEATURES, _CONTEXT = 8, 6
_CRITIC_WIDTH = 32
_FEW = 32
"""Steps that are too few to show whether observations recur."""


class Estimates:
    """For each action some features, (trials, *choices, 8); for all, a context and the reward."""

    def __init__(self, spaces: Spaces, scales: Scales, clock: Clock) -> None:
        self._choices, self._scales, self._clock = spaces.choices, scales, clock
        discount = 1 - 1 / clock.horizon
        self.counts = Counts(spaces.input_size, spaces.joint_size, clock.trials, discount)
        self._last_actions = np.zeros((spaces.joint_size, clock.trials), np.float32)
        self._last_rewards = np.zeros(clock.trials, np.float32)

    def inputs(self, observations: Floats, masks: Masks) -> tuple[Floats, ...]:
        counts, clock = self.counts, self._clock
        self._states = states = counts.states(observations)
        after, left = clock.steps_after(), clock.share_left()
        # `later` holds two values of where each action leads: in rewards, and in novelty.
        (means, _), later = counts.estimates(states)
        later *= after > 0  # nothing follows an episode's last step
        legal: Any = True if masks is None else self._legal(masks)
        if masks is not None:
            counts.bar(states, legal)

        def below_best(values: Floats) -> Floats:
            best = values.max(axis=-2, keepdims=True, where=legal, initial=-1e30)
            return values - best if masks is None else np.where(legal, values - best, 0)

        next_values, next_novelty = below_best(later)
        # Novelty that is a step further away is worth 1 / horizon less.
        detours = next_novelty * (-clock.horizon / (1e-6 + later[1].max(axis=0)))
        doubt = 1 / (1 + counts.visits[:, states, counts.trials])
        visits_left = (left * clock.episodes * clock.horizon / counts.known).astype(np.float32)
        columns = [
            below_best(means + next_values),  # the Q-value
            means,
            next_values,
            -np.minimum(detours, 2),
            2 * np.sqrt(doubt),
            doubt * doubt,
            self._last_actions,
            np.sqrt(doubt * np.log1p(doubt * visits_left)),  # doubt, while there is time to use it
        ]
        features = np.array(columns).clip(-BOUND, BOUND)
        if masks is not None:
            features *= legal
            features[0] -= BOUND * ~legal
        values = counts.values[0, states, counts.trials] - counts.mean_values[0]
        context = [
            left,
            np.log(visits_left) / 2,
            after / clock.horizon,
            1 / (1 + after),
            counts.gains,  # how good the task seems
            (1 - counts.discount) * values,  # and how good this state
        ]
        return (
            features.T.reshape(clock.trials, *self._choices, _FEATURES),
            np.array(context, np.float32).T.clip(-BOUND, BOUND),
            self._last_rewards[:, None].copy(),
        )

    def add(self, step: Step) -> None:
        counts = self.counts
        parts = step.action.reshape(len(counts.trials), -1).T
        actions: Any = np.ravel_multi_index(tuple(parts), self._choices)
        # An episode that ends early earns nothing for the steps that it misses.
        missed = step.done * self._clock.steps_after()
        self._last_rewards = self._scales.rewards(step.reward, 1 + missed)
        self._last_actions[:] = 0
        self._last_actions[actions, counts.trials] = 1
        counts.add(self._states, actions, self._last_rewards)
        if counts.discount:
            counts.link(self._states, actions, counts.states(step.next_observation), missed == 0)
            counts.sweep()

    def forget(self, trials: NDArray[np.bool_]) -> None:
        self.counts.forget(trials)
        self._last_actions[:, trials] = self._last_rewards[trials] = 0

    def _legal(self, masks: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Of whole actions, (actions, trials), from those of their parts."""
        parts = np.split(masks.T, np.cumsum(self._choices[:-1], dtype=np.intp))
        return reduce(lambda a, b: (a[:, None] & b).reshape(-1, len(masks)), parts)


class RL3Policy(Policy):
    """logit = sharpness × (Q-value + optimism × useful doubt + the shared network's output)."""

    def __init__(
        self, width: int, memory: nn.Module | None, memory_size: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        if memory is None and memory_size:
            memory = LSTM(width, memory_size, rng)
        self.memory, self.encoder, self.log_std = memory, None, None
        shared = _CONTEXT
        if memory is not None:
            encoded, recalled = prepare_memory(memory, width)
            self.to_memory = Linear(2 * _FEATURES + _CONTEXT + 1, encoded, rng, gain=1.4)
            shared += recalled
        self.state_size = width + shared
        self.embedding = Linear(_FEATURES, width, rng, gain=1.4)
        self.context = Linear(shared, width, rng, gain=0.7)
        self.actor = Linear(width, 1, rng, gain=0.01)
        # Sharp from the start, so that the optimism and not the noise does the exploring.
        self.sharpness = nn.Parameter(torch.tensor(0.7, dtype=torch.float32))
        self.optimism = nn.Parameter(torch.tensor(0.5, dtype=torch.float32))
        self.critic = nn.Sequential(
            Linear(3 * _FEATURES + shared, _CRITIC_WIDTH, rng, gain=1.0),
            nn.ReLU(),
            Linear(_CRITIC_WIDTH, 1, rng, gain=0.01),
        )

    def forward(
        self, inputs: tuple[Tensor, ...], memory: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        features, shared, rewards = inputs
        choices = features.shape[2:-1]
        features = features.flatten(2, -2).movedim(2, 0).contiguous()  # actions first is quicker
        if self.memory is not None:
            summary = torch.cat([features.amax(0), features.mean(0), shared, rewards], dim=-1)
            recalled, memory = recall(self.memory, self.to_memory(summary).relu(), memory, cleared)
            shared = torch.cat([shared, recalled], dim=-1)
        hidden = self.embedding(features).add_(self.context(shared)).relu_()
        # The 3 lets the sharpness move faster than a weight.
        sharpness = 4 * self.inverse_temperature * (3 * self.sharpness).exp()
        optimistic = features[..., 0] + self.optimism * features[..., -1]
        logits = (optimistic + self.actor(hidden)[..., 0]) * sharpness
        if len(choices) > 1:  # each part of a MultiDiscrete action gets its marginal
            joint = logits.unflatten(0, choices)
            axes = range(len(choices))
            logits = torch.cat([joint.movedim(n, 0).flatten(1, -3).logsumexp(1) for n in axes])
        return logits.movedim(0, 2), shared, memory

    def exploration(self) -> tuple[Tensor, Sequence[float]]:
        return self.optimism, [0.7 * 0.8**n for n in range(6)]

    def values(self, inputs: tuple[Tensor, ...], outputs: Tensor, states: Tensor) -> Tensor:
        """From the features of the likely action, and their highest and mean over all."""
        choices = inputs[0].shape[2:-1]
        features = inputs[0].flatten(2, -2).permute(2, 3, 0, 1).contiguous()
        parts = torch.split(outputs.detach().movedim(2, 0), list(choices))
        likely = reduce(lambda a, b: (a[:, None] + b).flatten(0, 1), parts).softmax(0)[:, None]
        pooled = torch.cat([(likely * features).sum(0), features.amax(0), features.mean(0)])
        values: Tensor = self.critic(torch.cat([pooled.movedim(0, 2), states], dim=-1))
        return values[..., 0]

    def features(self, inputs: tuple[Tensor, ...], states: Tensor) -> Tensor:
        """The shared network's hidden layer, averaged over the actions, beside the context."""
        hidden = self.embedding(inputs[0].flatten(2, -2)) + self.context(states)[:, :, None]
        return torch.cat([hidden.relu().mean(2), states], dim=-1)


class RL3(RL2):
    """A policy that reads counts and value estimates from its trial, on a tabular env.

    One network serves every action, so a trained agent plays any number of actions and states.
    """

    Config = RL3Config
    modules = ("memory",)
    any_size = True

    def make_policy(self, rng: np.random.Generator, **modules: nn.Module) -> Policy:
        self.spaces_of(self.spaces.observations, self.spaces.actions)
        config = self.config
        return RL3Policy(config.hidden_size, modules.get("memory"), config.memory_size, rng)

    def make_experience(
        self, spaces: Spaces, scales: Scales, clock: Clock, tasks: Sequence[Any] | None
    ) -> Estimates:
        return Estimates(spaces, scales, clock)

    def spaces_of(self, observations: Any, actions: Any) -> Spaces:
        spaces = Spaces(observations, actions)
        if not spaces.choices:
            raise ValueError(
                f"RL3 counts the tries of each action, so it needs Discrete or MultiDiscrete "
                f"ones; for {actions} use RL2"
            )
        whole("the number of RL3's actions", spaces.joint_size, 1, MAX_ACTIONS)
        return spaces

    def measure(self, played: Episodes) -> Scales:
        """Refuses observations that do not recur, unless they are one-hot and so are states."""
        seen = played.observations[played.alive]
        trials, rows = played.alive.nonzero()[0], [row.tobytes() for row in seen]
        moves = max(len(seen) - played.ends.sum(), len(seen) / 2, _FEW)  # a fixed start repeats
        rare = len(set(rows)) > 0.95 * moves
        if self.config.trial_episodes > 1 and len(seen) > _FEW:
            rare |= len(set(zip(trials, rows, strict=True))) == len(seen)
        if rare and not (np.isin(seen, (0, 1)).all() and seen.sum(axis=1).max() <= 1):
            raise ValueError(
                f"RL3 counts visits to states, but in {len(seen):,} steps of this env a trial "
                "hardly ever saw an observation twice; for an env that is not tabular use RL2"
            )
        return super().measure(played)
