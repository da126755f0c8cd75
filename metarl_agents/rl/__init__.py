"""Building blocks that every agent shares: rollouts, advantages, and TRPO and PPO steps.

The names are resolved on first use, since the layer over envs needs no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metarl_agents.rl.advantages import (
        discounted_sums,
        estimate_advantages,
        gae,
        linear_baseline,
        normalised,
    )
    from metarl_agents.rl.distributions import MultiCategorical, distribution_for, masked, sample
    from metarl_agents.rl.envs import EnvSource
    from metarl_agents.rl.games import Games
    from metarl_agents.rl.policies import (
        CategoricalMLPPolicy,
        MultiCategoricalMLPPolicy,
        NormalMLPPolicy,
        policy_for,
    )
    from metarl_agents.rl.ppo import PPO, clipped_surrogate
    from metarl_agents.rl.rollouts import Actor, Episodes, TaskEnvs, play_vector
    from metarl_agents.rl.spaces import Spaces
    from metarl_agents.rl.trpo import Surrogate, trpo_step
    from metarl_agents.rl.workers import WorkerError

__all__ = [
    "PPO",
    "Actor",
    "CategoricalMLPPolicy",
    "EnvSource",
    "Episodes",
    "Games",
    "MultiCategorical",
    "MultiCategoricalMLPPolicy",
    "NormalMLPPolicy",
    "Spaces",
    "Surrogate",
    "TaskEnvs",
    "WorkerError",
    "clipped_surrogate",
    "discounted_sums",
    "distribution_for",
    "estimate_advantages",
    "gae",
    "linear_baseline",
    "masked",
    "normalised",
    "play_vector",
    "policy_for",
    "sample",
    "trpo_step",
]

_MODULES = {
    "advantages": [
        "discounted_sums",
        "estimate_advantages",
        "gae",
        "linear_baseline",
        "normalised",
    ],
    "distributions": ["MultiCategorical", "distribution_for", "masked", "sample"],
    "envs": ["EnvSource"],
    "games": ["Games"],
    "policies": [
        "CategoricalMLPPolicy",
        "MultiCategoricalMLPPolicy",
        "NormalMLPPolicy",
        "policy_for",
    ],
    "ppo": ["PPO", "clipped_surrogate"],
    "rollouts": ["Actor", "Episodes", "TaskEnvs", "play_vector"],
    "spaces": ["Spaces"],
    "trpo": ["Surrogate", "trpo_step"],
    "workers": ["WorkerError"],
}

if not TYPE_CHECKING:  # a type checker must still flag a misspelt name

    def __getattr__(name: str) -> Any:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
