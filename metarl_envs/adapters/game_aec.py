"""Any game as a PettingZoo AEC env: at each step, every agent acts in turn."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from metarl_envs.actions import choice
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.adapters.game_spaces import Described


class AECGame(Described, parallel_to_aec_wrapper[str, Any, Any]):
    """PettingZoo's conversion, which also refuses a bad action on its own turn, and early calls."""

    env: ParallelGame

    def __init__(self, env: ParallelGame) -> None:
        super().__init__(env)
        self.agents: list[str] = []

    @property
    def rules(self) -> Any:
        return self.env.rules

    @property
    def max_cycles(self) -> int:
        return self.env.max_cycles

    @max_cycles.setter
    def max_cycles(self, steps: int) -> None:
        self.env.max_cycles = steps

    def _require_reset(self) -> None:
        if not hasattr(self, "agent_selection"):
            raise ResetNeeded("no game has begun; call reset() first")

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self._require_reset()
        return super().agent_iter(max_iter)

    def last(self, observe: bool = True) -> Any:
        self._require_reset()
        return super().last(observe)  # type: ignore[no-untyped-call]

    def observe(self, agent: str) -> NDArray[np.float32]:
        self._require_reset()
        return np.array(self._observations[agent])

    def step(self, action: int | None) -> None:
        if not self.agents:
            raise ResetNeeded("no game is running; call reset() before step()")
        name = self.agent_selection
        if not self.terminations[name]:
            action = choice(action, self.env.action_counts[name], f"the action of {name}")
        elif action is not None:
            raise ValueError(f"the game is over, so {name} must step with None, got {action!r}")
        super().step(action)
