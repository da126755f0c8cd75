"""DIAL's differentiable channel (Foerster et al. 2016), under PPO in place of Q-learning.

In training a listener gets a Gumbel-softmax sample of the speaker's logits, so the gradient of its
loss flows back into the speaker. A trained team sends the likeliest whole symbol.
"""

from torch import Tensor

from metarl_agents.comm.delivery import deliver
from metarl_agents.comm.layout import Turn
from metarl_agents.rl.distributions import NEVER
from metarl_agents.teams.batch import Move
from metarl_agents.teams.config import DialPPOConfig
from metarl_agents.teams.ippo import IPPO


class DialPPO(IPPO):
    """A team learns its actions by PPO, and its symbols by gradients across the env's channel."""

    Config = DialPPOConfig
    config: DialPPOConfig
    messages_are_actions = False

    def observe(self, turn: Turn, last: Move | None) -> Tensor | None:
        """The observations, with soft symbols wherever they show those of the last step."""
        if last is None or not last.turn.speaking.any():
            return None
        # Each pass over a batch adds the noise with which it was played.
        policy = self.network
        logits = policy.split(policy.outputs(last.states) + policy.tensor(last.noise)).messages
        sent = self.message_unit(logits.where(policy.tensor(last.turn.alphabet), NEVER))
        return deliver(self.layout, turn, last.turn.speaking, sent, last.messages)

    def message_unit(self, logits: Tensor) -> Tensor:
        """What listeners get in training, from logits (..., messages) that have their noise."""
        return (logits / (self.config.temperature * 3 ** (self.remaining - 1))).softmax(-1)
