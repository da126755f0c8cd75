"""The base of the agents whose algorithm is still a trainer class."""

from typing import Any

from metarl_agents.adapted import Adapted
from metarl_agents.registry import find_algorithm


class Agent(Adapted):
    def __init__(self, env: Any, algorithm: Any = None, **keywords: Any) -> None:
        super().__init__(env, find_algorithm(algorithm or type(self).algorithm), **keywords)
