"""Differentiable inter-agent learning (Foerster et al. 2016): messages learn by backpropagation.

Each agent is a recurrent Q-network that also puts out a message. In training, listeners get that
message as real numbers, so their errors flow back into the speaker. A trained team sends the
likeliest whole message instead. An epoch, which is `QLearner.epoch` in q_learning.py,

1. plays `batch_size` games to their ends, calling `act` at each step;
2. takes one gradient step on `loss`, through each agent's memory and through all messages;
3. every `target_every` epochs, copies the weights into the target network.

The default adds Q(λ), scaled returns, a shared value, help to speak, Gumbel-softmax and restarts.
`preset="reference"` turns all of those off, and has the paper's network, unit and optimiser.
"""

import numpy as np
import torch
from torch import Tensor, nn

from metarl_agents.comm.batch import Batch, Move, chosen, epsilon_greedy, highest
from metarl_agents.comm.config import DIALConfig
from metarl_agents.comm.delivery import deliver
from metarl_agents.comm.histories import Histories
from metarl_agents.comm.layout import Turn, best
from metarl_agents.comm.q_learning import QLearner
from metarl_agents.comm.signalling import Messages


class DIAL(QLearner):
    """A team learns to talk by gradients through the channel of a cooperative `ParallelEnv`."""

    Config = DIALConfig
    config: DIALConfig
    adam_beta = 0.9

    def act(
        self, turn: Turn, histories: Histories, last: Move | None, rng: np.random.Generator
    ) -> Move:
        """One step of all games. `turn` has what each of (games, agents) sees and may choose."""
        # `heard` is the observations, with the real numbers that were sent in the `last` move in
        # place of each whole message. That is the path of the gradient from listener to speaker.
        heard = None
        if last is not None and last.sent is not None and last.turn.speaking.any():
            heard = deliver(self.layout, turn, last.turn.speaking, last.sent, last.messages)

        # Each agent's network takes one step, and gives its actions' Q-values and a logit for each
        # message. Not in the paper: each logit is standardised over the games, so no speaker falls
        # silent. Every second restart is quiet, and goes without.
        standardise = self.config.signalling > 0 and not self.restarts.quiet
        outputs = self.network.split(histories.advance(turn, heard), turn, standardise)

        # The action is ε-greedy. `exploration` lowers ε in long games and late in a run.
        epsilon = self.exploration(self.config.epsilon)
        actions = epsilon_greedy(outputs.actions, turn.legal_actions, epsilon, rng)

        # The message goes through the unit, and the env is given its largest entry. Standardised
        # logits cannot outgrow the noise by themselves, so a team that has them, even a quiet one,
        # gets a gain that rises from 2 to 6 as `annealing` goes from 0 to 1.
        gain = 2 * 3**self.annealing if self.config.signalling else 1
        legal = turn.legal_messages(actions)  # an env's mask may tie messages to actions
        allowed = torch.from_numpy(legal).to(outputs.messages.device)
        sent = self.message_unit((gain * outputs.messages).where(allowed, -torch.inf))
        whole = best(sent.numpy(force=True), legal)
        return Move(turn, outputs, actions=actions, messages=whole, sent=sent)

    def message_unit(self, logits: Tensor) -> Tensor:
        """What listeners get in training: shares (..., messages) in place of a one-hot message.

        A message that may not be sent has the logit -inf. Torch's own random numbers may be used:
        they follow the run's seed.
        """
        if (bits := self.network.bits) is None:  # unit="gumbel"
            noise = -torch.rand_like(logits).clamp(min=1e-20).log().neg().log()
        else:
            # `bits` (bits, messages) is 1 where a message sets a bit, and logits = m @ bits for the
            # network's outputs m. The softmax then gives the paper's sigmoid(m + σ ε) for each bit.
            noise = torch.randn_like(logits[..., : len(bits)]) @ bits
        shares = (logits + self.config.channel_noise * noise).softmax(-1)
        if self.config.unit == "straight-through":  # a whole message, with the shares' gradient
            whole = nn.functional.one_hot(shares.argmax(-1), shares.shape[-1])
            return whole + (shares - shares.detach())
        return shares

    def loss(self, batch: Batch) -> Tensor:
        """The squared errors of the actions' Q-values. Tensors are (steps, games, agents, ...).

        The batch holds the outputs of the play itself, and the target network's on the same inputs.
        An agent is `acting` where its network ran.
        """
        config, acting = self.config, batch.acting
        q = chosen(batch.outputs.actions, batch.actions)
        explored = q < highest(batch.outputs.actions, batch.legal_actions)

        # A step's value V is its best Q-value in the target network.
        values = highest(batch.target_outputs.actions, batch.legal_actions)
        if config.team_value:  # not in the paper: those who act together share their mean
            weights = acting.to(q) / acting.sum(-1, keepdim=True).clamp(min=1)
            q, values = ((x * weights).sum(-1, keepdim=True).expand_as(x) for x in (q, values))
            explored = (explored & acting).any(-1, keepdim=True)

        # The target has no gradient: y = r + γ (V' + λ (y' − V')), where ' is the agent's next
        # turn. λ is `trace_decay`, or 0 if that turn explored. With `scale_returns`, y is in units
        # of the returns' deviation.
        y = self.targets(batch, values, explored)
        loss = (acting * (q - y).square()).sum(0).mean()  # summed over steps

        # Not in the paper, and with a weight that fades from 1 to 0 in the first half of a run: a
        # speaker gains by H(mean π) − mean H(π) over the games, where π is its logits' softmax.
        if weight := self.bonus_weight * config.signalling:
            return loss - weight * Messages(batch).information(batch.outputs.messages)
        return loss
