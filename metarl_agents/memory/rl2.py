"""RL²: a recurrent policy that reads its last action and reward (Duan et al., arXiv 1611.02779)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from metarl_agents.interface import Step
from metarl_agents.memory.acting import Clock, Floats, Masks
from metarl_agents.memory.config import MemoryConfig, RL2Config
from metarl_agents.memory.networks import Policy, prepare_memory, recall
from metarl_agents.memory.scales import BOUND, Scales
from metarl_agents.memory.trainer import TrialTrainer
from metarl_agents.rl.layers import LSTM, Linear
from metarl_agents.rl.spaces import Spaces


class LastStep:
    """The observation, the clock, and the step before: its action, its reward and their product."""

    def __init__(self, spaces: Spaces, scales: Scales, clock: Clock) -> None:
        self._spaces, self._scales, self._clock = spaces, scales, clock
        self._starts = np.cumsum([0, *spaces.choices[:-1]])
        self._actions = np.zeros((clock.trials, spaces.output_size), np.float32)
        self._rewards = np.zeros((clock.trials, 1), np.float32)

    @staticmethod
    def size(spaces: Spaces) -> int:
        return spaces.input_size + 2 * spaces.output_size + 4

    def inputs(self, observations: Floats, masks: Masks) -> tuple[Floats, ...]:
        clock = self._clock
        times = np.stack([clock.share_left(), clock.steps_after() / clock.horizon, clock.step == 0])
        last = (self._actions, self._rewards, self._actions * self._rewards)
        parts = (self._scales.observations(observations), *last, times.T)
        return (np.concatenate(parts, axis=1, dtype=np.float32),)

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


class RL2Policy(Policy):
    """A layer encodes the step for the memory; a second reads both, and feeds the two heads."""

    memory: nn.Module

    def __init__(
        self,
        spaces: Spaces,
        config: MemoryConfig,
        memory: nn.Module | None,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        width = config.hidden_size
        self.memory = LSTM(width, config.memory_size, rng) if memory is None else memory
        encoded, recalled = prepare_memory(self.memory, width)
        size = LastStep.size(spaces)
        self.encoder = Linear(size, encoded, rng, gain=(size / 4) ** 0.5)
        self.hidden = Linear(encoded + recalled, width, rng, gain=1.4)
        self.actor = Linear(width, spaces.output_size, rng, gain=0.01)
        self.critic = Linear(width, 1, rng, gain=0.01)
        start = torch.zeros(spaces.output_size, dtype=torch.float32)
        self.log_std = None if spaces.choices else nn.Parameter(start)

    def forward(
        self, inputs: tuple[Tensor, ...], state: Any = None, cleared: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Any]:
        encoded = self.encoder(inputs[0]).relu()
        recalled, state = recall(self.memory, encoded, state, cleared)
        hidden = self.hidden(torch.cat([encoded, recalled], dim=-1))
        # The norm keeps large, noisy steps from switching all the units off together.
        hidden = nn.functional.layer_norm(hidden, hidden.shape[-1:]).relu()
        outputs = self.actor(hidden)
        return self.cooling * outputs if self.log_std is None else outputs, hidden, state

    def values(self, inputs: tuple[Tensor, ...], outputs: Tensor, hidden: Tensor) -> Tensor:
        values: Tensor = self.critic(hidden)[..., 0]
        return values


class RL2Trainer(TrialTrainer):
    """RL² on any env with tasks."""

    Config = RL2Config

    def make_policy(self, memory: nn.Module | None, rng: np.random.Generator) -> Policy:
        return RL2Policy(self.spaces, self.config, memory, rng)

    def make_experience(self, spaces: Spaces, scales: Scales, clock: Clock) -> LastStep:
        return LastStep(spaces, scales, clock)

    def spaces_of(self, observations: Any, actions: Any) -> Spaces:
        self.spaces.check_same(observations, actions)
        return self.spaces
