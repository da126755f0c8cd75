"""RIAL and DIAL, as users call them."""

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from metarl_agents.comm.team import Team
    from metarl_agents.comm.trainer import DIALTrainer, RIALTrainer


from metarl_agents.agents.base import Agent


class RIAL(Agent):
    """Reinforced inter-agent learning, on the switch riddle or any cooperative `ParallelEnv`."""

    algorithm = "rial"

    @property
    def trainer(self) -> "RIALTrainer":
        return cast("RIALTrainer", self._run.trainer)

    def team(self) -> "Team":
        """The trained team: `reset()` before each game, then `act(observations)`."""
        return self.trainer.team()


class DIAL(Agent):
    """Differentiable inter-agent learning, on the switch riddle."""

    algorithm = "dial"

    @property
    def trainer(self) -> "DIALTrainer":
        return cast("DIALTrainer", self._run.trainer)

    def team(self) -> "Team":
        """The trained team: `reset()` before each game, then `act(observations)`."""
        return self.trainer.team()
