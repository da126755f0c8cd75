"""Reinforced inter-agent learning (Foerster et al. 2016): a message is chosen like an action.

Each agent is a recurrent Q-network, with one head for actions and one for messages. No gradient
passes between agents: a message is worth what the team earns afterwards. An epoch, which is
`QLearner.epoch` in q_learning.py,

1. plays `batch_size` games to their ends, calling `act` at each step;
2. takes one gradient step on `loss`, through all steps of each agent's memory;
3. every `target_every` epochs, copies the weights into the target network.

The default adds Q(λ), scaled returns, two terms that help a team to speak, and restarts.
`preset="reference"` turns all of those off, and has the paper's network and optimiser.
"""

import numpy as np
from torch import Tensor

from metarl_agents.comm.batch import Batch, Move, chosen, epsilon_greedy, highest
from metarl_agents.comm.config import RIALConfig
from metarl_agents.comm.histories import Histories
from metarl_agents.comm.layout import Turn
from metarl_agents.comm.q_learning import QLearner
from metarl_agents.comm.signalling import Messages

TEMPERATURE = 0.25
"""The bonus for signalling takes a speaker to choose by the softmax of its Q-values over this."""


class RIAL(QLearner):
    """A team learns what to say by Q-learning, on any cooperative `ParallelEnv`."""

    Config = RIALConfig
    config: RIALConfig
    adam_beta = 0.5
    helped_epochs = 1_250  # the bonus biases its Q-values, which take long to recover

    def act(
        self, turn: Turn, histories: Histories, last: Move | None, rng: np.random.Generator
    ) -> Move:
        """One step of all games. `turn` has what each of (games, agents) sees and may choose."""
        # Each agent's network takes one step on its observation, which shows the messages that it
        # has heard. `histories` holds its memory and its previous choices. The outputs are split
        # into the Q-values of actions and those of messages.
        q = self.network.split(histories.advance(turn), turn)

        # The action and the message are chosen separately, each ε-greedily. `exploration` lowers ε
        # in long games and late in a run. An env's mask may allow a message with some actions only.
        epsilon = self.exploration(self.config.epsilon)
        actions = epsilon_greedy(q.actions, turn.legal_actions, epsilon, rng)
        epsilon = self.exploration(self.config.message_epsilon)
        messages = epsilon_greedy(q.messages, turn.legal_messages(actions), epsilon, rng)
        return Move(turn, q, actions, messages)

    def loss(self, batch: Batch) -> Tensor:
        """The squared errors of both heads. Tensors are (steps, games, agents, ...).

        The batch holds the outputs of the play itself, and the target network's on the same inputs.
        An agent is `acting` where its network ran, and `speaking` where it had a choice of message.
        """
        config, q, q_target = self.config, batch.outputs, batch.target_outputs
        q_action, q_message = chosen(q.actions, batch.actions), chosen(q.messages, batch.messages)

        # Which heads count: an agent who can do nothing but speak is valued by its message alone.
        speaks = batch.speaking.float()
        acts = (batch.acting & ~(batch.speaking & (batch.legal_actions.sum(-1) == 1))).float()

        # A step's value V is the mean of the heads' best Q-values in the target network.
        best_action = highest(q_target.actions, batch.legal_actions)
        best_message = highest(q_target.messages, batch.legal_messages)
        values = (acts * best_action + speaks * best_message) / (acts + speaks).clamp(min=1)

        # Both heads have one target, without a gradient: y = r + γ (V' + λ (y' − V')), where ' is
        # the agent's next turn. λ is `trace_decay`, or 0 if that turn explored; one who had no
        # choice did not. With `scale_returns`, y is in units of the returns' deviation.
        explored = q_action < highest(q.actions, batch.legal_actions)
        explored |= q_message < highest(q.messages, batch.legal_messages)
        y = self.targets(batch, values, explored)

        # Not in the paper, and with a weight that fades from 1 to 0 early in a run:
        # a speaker's reward is lowered by log(1 + its other histories that have the same word), and
        # it gains by H(mean π) − mean H(π) over the games, where π is the softmax of its messages.
        bonus: Tensor | float = 0.0
        if (weight := self.bonus_weight) and (config.crowding or config.signalling):
            messages = Messages(batch)
            y = y - weight * config.crowding * messages.crowding()
            bonus = weight * config.signalling * messages.information(q.messages / TEMPERATURE)

        errors = acts * (q_action - y).square() + speaks * (q_message - y).square()
        return errors.sum(0).mean() - bonus  # summed over steps
