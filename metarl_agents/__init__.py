"""Meta-learners, teams that learn to talk, baselines, and a benchmark that scores any agent.

The names are resolved on first use, so that importing the package does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metarl_agents.agents.base import Agent
    from metarl_agents.agents.loading import load
    from metarl_agents.agents.maml import ANIL, CAVIA, MAML, MetaSGD, ProMP
    from metarl_agents.agents.memory import RL2, RL3
    from metarl_agents.agents.teams import DIAL, RIAL
    from metarl_agents.benchmark import evaluate
    from metarl_agents.rl.policies import CategoricalMLPPolicy, NormalMLPPolicy
    from metarl_agents.runs.sweep import sweep

__all__ = [
    "ANIL",
    "CAVIA",
    "DIAL",
    "MAML",
    "RIAL",
    "RL2",
    "RL3",
    "Agent",
    "CategoricalMLPPolicy",
    "MetaSGD",
    "NormalMLPPolicy",
    "ProMP",
    "evaluate",
    "load",
    "sweep",
]

_MODULES = {
    "Agent": "agents.base",
    "ANIL": "agents.maml",
    "CAVIA": "agents.maml",
    "MetaSGD": "agents.maml",
    "ProMP": "agents.maml",
    "RL2": "agents.memory",
    "RL3": "agents.memory",
    "DIAL": "agents.teams",
    "MAML": "agents.maml",
    "RIAL": "agents.teams",
    "CategoricalMLPPolicy": "rl.policies",
    "NormalMLPPolicy": "rl.policies",
    "evaluate": "benchmark",
    "load": "agents.loading",
    "sweep": "runs.sweep",
}

if not TYPE_CHECKING:  # a type checker must still flag a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
