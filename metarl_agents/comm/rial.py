"""Reinforced inter-agent learning: a message is chosen like an action, from Q-values of its own.

No gradient passes between agents. The epoch itself is `CommTrainer.step`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from metarl_agents.comm.config import RIALConfig
from metarl_agents.comm.layout import Floats, Indices, Layout, Seats, best
from metarl_agents.comm.play import Played, explore
from metarl_agents.comm.talk import Talk
from metarl_agents.comm.targets import ReturnScale
from metarl_agents.comm.trainer import CommTrainer
from metarl_envs.streams import generator

TEMPERATURE = 0.25
"""The bonus for signalling takes a speaker to choose by the softmax of its Q-values over this."""


@dataclass(frozen=True)
class EpsilonGreedy:
    """The paper's action selector: ε-greedy for the action and the message separately."""

    layout: Layout
    rng: np.random.Generator
    epsilon: float
    message_epsilon: float
    habit: Floats | None = None
    """(inputs, messages): if given, `inputs @ habit` ranks the messages, not their Q-values."""

    def hear(self, seats: Seats, observations: Tensor) -> tuple[Tensor, None]:
        return observations, None

    def choose(self, seats: Seats, outputs: Tensor) -> tuple[Indices, Indices]:
        layout, values = self.layout, outputs.numpy(force=True)
        greedy, chosen = np.zeros((2, len(values), 2), np.int64)
        legal = seats.actions()
        greedy[:, 0] = best(values[:, : layout.num_actions], legal)
        chosen[:, 0] = explore(greedy[:, 0], layout.num_actions, legal, self.epsilon, self.rng)
        if size := layout.message_size:
            scores = values[:, layout.messages]
            if self.habit is not None:
                scores = np.hstack([seats.observations, layout.context(seats)]) @ self.habit
            greedy[:, 1] = best(scores, seats.messages(greedy[:, 0]))
            legal = seats.messages(chosen[:, 0])
            chosen[:, 1] = explore(best(scores, legal), size, legal, self.message_epsilon, self.rng)
        return greedy, chosen


class RIALTrainer(CommTrainer):
    Config = RIALConfig
    config: RIALConfig

    def behaviour(self, rng: np.random.Generator) -> EpsilonGreedy:
        config, layout, habit = self.config, self.layout, None
        # Until someone listens, all messages are worth the same, and the greedy one drifts.
        if config.habits and self.schedule.in_tryout(self.iteration):
            own = generator(config.seed, "comm", "habit", self.iteration // config.tryout_epochs)
            size = layout.observation_size + layout.context_size
            habit = own.standard_normal((size, layout.message_size), np.float32)
            habit[layout.observation_size :][layout.steps] = 0
        epsilons = self.exploration(config.epsilon), self.exploration(config.message_epsilon)
        return EpsilonGreedy(layout, rng, *epsilons, habit)

    def loss(self, waves: Sequence[Played], units: ReturnScale) -> Tensor:
        """The squared errors, with a cost for crowded messages, less a bonus for telling ones."""
        config, push = self.config, self.push()
        steps = [step for wave in waves for step in wave.steps]
        if not (push and steps and (config.signalling or config.crowding)):
            return super().loss(waves, units)
        talk, short = Talk(self.layout, waves), 4 / max(self.scale.length, 4)
        loss = super().loss(talk.rewarded(-push * short * config.crowding * talk.crowding()), units)
        values = torch.cat([step.outputs for step in steps])[:, self.layout.messages]
        return loss - push * config.signalling * talk.information(values / TEMPERATURE)
