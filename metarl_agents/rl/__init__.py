"""Building blocks that every agent shares: rollouts, advantages, and TRPO and PPO steps.

The names are resolved on first use, since the layer over envs needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metarl_agents.rl.envs import EnvSource
    from metarl_agents.rl.games import Games
    from metarl_agents.rl.rollouts import Actor, Episodes, TaskEnvs, play_vector
    from metarl_agents.rl.spaces import Spaces

__all__ = ["Actor", "EnvSource", "Episodes", "Games", "Spaces", "TaskEnvs", "play_vector"]

_MODULES = {
    "envs": ["EnvSource"],
    "games": ["Games"],
    "rollouts": ["Actor", "Episodes", "TaskEnvs", "play_vector"],
    "spaces": ["Spaces"],
}

if not TYPE_CHECKING:  # a type checker must still flag a misspelt name

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
