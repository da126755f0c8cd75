"""The switch riddle. Each form takes the fields of `SwitchRules`, and `render_mode`."""

from typing import Any

from metarl_envs.adapters.game_aec import AECGame
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.adapters.game_registry import Forms
from metarl_envs.games.switch.rules import SwitchRules

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

_forms = Forms(SwitchRules)


class ParallelRiddle(ParallelGame):
    """The Parallel form, which also says who is in the room."""

    as_vector = ParallelGame.as_vector  # a subclass that only inherits it is never batched

    def __init__(self, *, render_mode: str | None = None, **arguments: Any) -> None:
        super().__init__(_forms.read(arguments), render_mode)

    @property
    def occupant(self) -> str:
        return self.possible_agents[self._begun()[-1]]


def env(**arguments: Any) -> AECGame:
    """The AEC form, which checks actions and the order of calls itself."""
    return AECGame(ParallelRiddle(**arguments))


parallel_env, raw_env, vector_env = ParallelRiddle, env, _forms.vector_env
