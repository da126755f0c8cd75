"""DIAL's differentiable channel (Foerster et al. 2016), under PPO in place of Q-learning.

In training a listener gets a Gumbel-softmax sample of the speaker's logits, so the gradient of its
loss flows back into the speaker. A trained team sends the likeliest whole symbol.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.delivery import deliver
from metarl_agents.comm.layout import Mask, Turn
from metarl_agents.comm.norms import Standardiser
from metarl_agents.rl.distributions import NEVER
from metarl_agents.teams.batch import Batch, Move
from metarl_agents.teams.config import DialPPOConfig
from metarl_agents.teams.ippo import IPPO
from metarl_agents.teams.policy import Outputs, Policy

_STEPS = 32
"""Steps with moments of their own. Later ones share the last."""


class DialPolicy(Policy):
    """Its message logits are standardised over the games, so that no speaker can fall silent."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.head_norm = nn.BatchNorm1d(self.config.width, eps=0.01)
        self.speech = Standardiser(_STEPS, len(self.layout.agents), self.layout.num_messages)

    def initialise(self, rng: np.random.Generator, given: dict[str, Tensor] | None) -> None:
        super().initialise(rng, given)
        self.speech.moments.zero_()[:, 1] = 1

    def step_outputs(self, turn: Turn, states: Tensor, sureness: float | None = None) -> Tensor:
        """In training by the step's own games, and else by the running moments."""
        outputs = self.split(self.outputs(states))
        if sureness is None:
            logits = self.speech(outputs.messages, turn.time, turn.agents, None)
        else:
            logits = sureness * self.standardised(outputs.messages, turn.time, turn.speaking)
        return torch.cat(outputs._replace(messages=logits), -1)

    def standardised(self, logits: Tensor, time: int, speaking: Mask) -> Tensor:
        return self.speech.forward(logits, time, slice(None), self.tensor(speaking).float())


class DialPPO(IPPO):
    """A team learns its actions by PPO, and its symbols by gradients across the env's channel."""

    Config = DialPPOConfig
    config: DialPPOConfig
    network: DialPolicy  # type: ignore[assignment]
    policy_class = DialPolicy
    messages_are_actions = False

    def observe(self, turn: Turn, last: Move | None) -> Tensor | None:
        """The observations, with soft symbols wherever they show those of the last step."""
        if last is None or not last.turn.speaking.any():
            return None
        # Each pass over a batch adds the noise with which it was played.
        policy = self.network
        outputs = policy.step_outputs(last.turn, last.states, self.sureness)
        logits = policy.split(outputs + policy.tensor(last.noise)).messages
        sent = self.message_unit(logits.where(policy.tensor(last.turn.alphabet), NEVER))
        return deliver(self.layout, turn, last.turn.speaking, sent, last.messages)

    def signalling(self, batch: Batch, outputs: Outputs) -> Tensor:
        """Standardised logits cannot grow sure of themselves, so nothing is charged for that."""
        logits, speaking = batch.spread(outputs.messages), batch.arrays["speaking"]
        if not speaking.any():
            return logits.new_zeros(())
        steps = enumerate(zip(logits, speaking, strict=True))
        each = [self.network.standardised(said, time, who) for time, (said, who) in steps]
        return batch.information(self.sureness * torch.stack(each))

    def message_unit(self, logits: Tensor) -> Tensor:
        """What listeners get in training, from logits (..., messages) that have their noise."""
        return (logits / (self.config.temperature * 3 ** (self.remaining - 1))).softmax(-1)
