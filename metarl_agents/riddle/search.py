"""`preset="search"`: a search over protocols that knows the riddle.

Many short trainings are compared by their exact score, the very figure that is reported. Each is
steered toward the kind of protocol known to be good: prisoners act alike, and from four prisoners
on they choose whether to flip the switch. So its results show what the riddle allows, and are no
fair comparison with an algorithm that gets no such help.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl_agents.comm.config import TeamConfig
from metarl_agents.comm.layout import Floats, Indices, Layout, Turn
from metarl_agents.comm.presets import Settings, default
from metarl_agents.comm.restarts import Restarts
from metarl_agents.rl.games import Games
from metarl_envs import SwitchRules
from metarl_envs.streams import generator

if TYPE_CHECKING:
    from metarl_agents.comm.learner import TeamLearner

_SWITCH = 1
"""The first column of an observation that shows the switch."""
_FAINT_CLOCK = 0.1
"""With few prisoners, a protocol need not hang on the date."""
_LAPSES = 0.05
"""How often a fixed speaker says something else."""
_MESSAGE_SPREAD = 40.0
"""Scales DIAL's first weights for messages, so that a new team already speaks in whole bits."""


def search(algorithm: str, env: Any, given: Mapping[str, Any]) -> Settings:
    rules = getattr(env.unwrapped, "rules", None)
    if not isinstance(rules, SwitchRules):
        raise ValueError(
            f"preset='search' knows only the switch riddle, got {env}; leave the preset out"
        )
    settings = default(algorithm, env, given)
    settings |= {"selection": "search", "signalling": 0.0, "epsilon": 0.1, "discount": 1.0}
    settings |= {"message_epsilon": 0.1, "crowding": 0.0} if algorithm == "RIAL" else {}
    if rules.num_agents <= 3:
        return settings | {"iterations": 4_500, "restarts": 12, "score_every": 25}
    settings |= {"batch_size": 128, "width": 32, "previous_action": True, "score_every": 250}
    settings |= {
        "layer_norm": False,
        "scale_returns": False,
        "trace_decay": 0.5,
        "learning_rate": 3e-3,
    }
    if algorithm == "RIAL":
        return settings | {
            "iterations": 15_000,
            "restarts": 48,
            "batch_norm": False,
            "epsilon": 0.05,
            "message_epsilon": 0.05,
        }
    return settings | {"iterations": 7_500, "restarts": 60, "unit": "dru", "channel_noise": 2.0}


class Prisoners(Layout):
    """They are not told their numbers. From four on, a message says which bits to flip."""

    def __init__(self, games: Games, config: TeamConfig, skips: bool) -> None:
        super().__init__(games, config, skips)
        self.numbers[:] = 0
        self.toggle = _SWITCH if len(self.agents) > 3 and self.num_messages > 1 else None
        self.fixed_speaker: tuple[Floats, np.random.Generator] | None = None
        """A linear rule that ranks the messages in place of the network, and chance for lapses."""

    def turn(self, *arguments: Any) -> Turn:
        turn = super().turn(*arguments)
        if self.fixed_speaker is None:
            return turn
        (rule, rng), size = self.fixed_speaker, self.num_messages
        action, message = rule[-2 * (size + 2) :].reshape(2, size + 2, size)
        ranks = turn.observations @ rule[: self.observation_size]
        ranks += action[turn.previous[..., 0]] + message[turn.previous[..., 1]]
        lapses = rng.random(turn.speaking.shape) < _LAPSES
        messages = np.where(lapses, rng.integers(size, size=lapses.shape), ranks.argmax(-1))
        return turn._replace(alphabet=np.arange(size) == (messages * turn.speaking)[..., None])

    def env_actions(self, turn: Turn, actions: Indices, messages: Indices) -> Indices:
        if self.toggle is not None:
            switch = turn.observations[..., self.toggle :][..., : self.num_messages].argmax(-1)
            messages = messages ^ switch * turn.choosing
        return super().env_actions(turn, actions, messages)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"toggle": self.toggle}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.toggle = state["toggle"]


class Search(Restarts):
    """Where prisoners flip the switch, each restart gives listeners something steady to learn.

    Until someone listens, all messages are worth the same, and the greedy one drifts. So RIAL's
    speakers follow one random rule, and DIAL's start with large weights.
    """

    Layout = Prisoners
    longest_share = 1.0

    def begin(self, learner: "TeamLearner") -> None:
        learner.draw_weights(self.number)
        layout: Any = learner.layout
        if layout.toggle is None:
            learner.network.later_steps.fill_(_FAINT_CLOCK)
        elif learner.config.algorithm == "DIAL":
            for member in learner.network.members:
                member.output.weight.data[layout.num_actions :] *= _MESSAGE_SPREAD

    def train(self, learner: "TeamLearner", rng: np.random.Generator) -> dict[str, float]:
        config, layout = learner.config, learner.layout
        assert isinstance(layout, Prisoners)
        if layout.toggle is not None and config.algorithm == "RIAL" and self.number < self.count:
            shape = layout.observation_size + 2 * (layout.num_messages + 2), layout.num_messages
            rules = generator(config.seed, "comm", "fixed speaker", self.number)
            layout.fixed_speaker = rules.standard_normal(shape, np.float32), rng
        try:
            return learner.epoch(rng)
        finally:
            layout.fixed_speaker = None

    def compare(self, learner: "TeamLearner", scores: Mapping[str, float], progress: float) -> bool:
        better = super().compare(learner, scores, progress)
        if not better and self.number == self.count > 0:
            # One wrong message can undo a protocol, and its listeners then soon stop listening.
            learner.network.load_state_dict(learner.best.state_dict())
        return better
