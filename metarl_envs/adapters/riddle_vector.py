"""Kept until the registry asks `twin`."""

from typing import Any

from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.games.switch.rules import SwitchRules


class _Meta(type(VectorGame)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return type(instance) in (cls, VectorGame)


class VectorRiddle(VectorGame, metaclass=_Meta):
    def __init__(self, num_envs: int, autoreset_mode: Any, **arguments: Any) -> None:
        super().__init__(SwitchRules(**arguments), num_envs, autoreset_mode)
