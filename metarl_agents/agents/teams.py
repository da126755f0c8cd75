"""RIAL and DIAL, as users call them."""

from typing import TYPE_CHECKING, cast

from metarl_agents.agents.base import Agent

if TYPE_CHECKING:
    from metarl_agents.comm.team import Team


class TeamAgent(Agent):
    """A learner of cooperative games.

    `num_messages=` and `hears=` declare the channel of an env that has none of its own. `encoder=`
    replaces the part of the network that reads observations.
    """

    def team(self) -> "Team":
        """The trained team: `reset()` before each game, then `act(observations, infos)`."""
        return cast("Team", self.trainer.team())


class RIAL(TeamAgent):
    """Reinforced inter-agent learning, on any cooperative `ParallelEnv`."""

    algorithm = "rial"


class DIAL(TeamAgent):
    """Differentiable inter-agent learning, on any cooperative `ParallelEnv` with a channel."""

    algorithm = "dial"
