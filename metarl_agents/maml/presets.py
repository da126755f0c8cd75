"""Settings for each kind of env. Whatever is not named keeps the config's default."""

from typing import Any

import gymnasium as gym

from metarl_envs.checks import one_of
from metarl_envs.families.navigation.distributions import Navigation2D
from metarl_envs.families.tabular.distributions import TabularMDP

Settings = dict[str, Any]

# Plain MAML at the sizes of pytorch-maml-rl, for comparisons. They are not the paper's.
_REFERENCE: dict[bool, Settings] = {  # by whether actions are discrete
    True: {"tasks": 30, "hidden_sizes": (100, 100), "nonlinearity": "relu", "discount": 0.95},
    False: {"hidden_sizes": (64, 64), "scale_actions": False},
}

_COMMON: Settings = {
    "extra_step_kl": 0.02,
    "learn_step_sizes": True,
    "robust_baseline": True,
    "max_kl": 0.03,
    "limit_initial_kl": True,
    "kl_decay": 0.1,
    "cg_damping": 1e-3,
    "fisher_steps": 400,
    "learning_rate": 0.01,
    "learning_rate_decay": 0.1,
}
_TABULAR: Settings = {
    "tasks": 50,
    "hidden_sizes": (64,),
    "inner_kl": 3.0,
    "average_visits": True,
    "discount": 0.85,
    "gae_lambda": 0.5,
    "max_kl": 0.01,
    "kl_decay": 0.05,
    "cg_iterations": 6,
}
_BANDIT = _TABULAR | {"tasks": 200}
_CONTINUOUS = {"inner_kl": 0.3, "episode_kl": True, "reward_baseline": True}
_ROOM = _TABULAR | {"iterations": 150, "discount": 0.9, "gae_lambda": 0.6, "uniform_bonus": 0.3}
_PLANE = _CONTINUOUS | {"tasks": 12, "episodes": 40, "discount": 0.0, "outer_discount": 0.9}
_FIXED = {"fixed_exploration": True, "limit_initial_kl": False}
_SHARP = {"hidden_sizes": (32, 32), "hidden_gains": (16.0, 2.0), "initial_std": 1.5}
_LARGE_STEPS = {"inner_kl": 2.0, "episode_kl": False, "entropy_penalty": 1.5, "max_kl": 1.5}
_QUICK = {"iterations": 80, "cg_iterations": 6, "fisher_steps": 200}
_KINDS: dict[str, Settings] = {
    "discrete": {"inner_kl": 0.7, "episode_kl": True},
    "continuous": _CONTINUOUS,
    "tabular": _TABULAR,
    "random MDP": _TABULAR | {"discount": 0.1, "gae_lambda": 1.0, "uniform_bonus": 0.3},
    "bandit": _BANDIT,
    "noisy bandit": _BANDIT | {"average_visits": False},
    "room": _ROOM,
    "grid": _ROOM | _FIXED | {"hidden_sizes": (128,), "max_kl": 0.05},
    "plane": _PLANE,
    "navigation": _PLANE | _FIXED | _SHARP | _LARGE_STEPS | _QUICK,
}
_ANY_NETWORK = {"grid": "room", "navigation": "plane"}  # The others suit any network as they are.
# Those whose prior, which no env declares, calls for settings of its own.
_TUNED = {TabularMDP: "random MDP", Navigation2D: "navigation"}

# What each variant changes: on any env, and then by kind.
_CONTEXT = {"context_size": 64, "hidden_sizes": (128,), "hidden_gains": (20.0,), "max_kl": 0.05}
_EXPLORING = {"iterations": 50, "tasks": 10, "initial_std": 1.0, "entropy_penalty": 0.0}
_VARIANTS: dict[str, dict[str, Settings]] = {
    "maml": {"navigation": {"inner_steps": 2, "step_decay": 0.02, "score_every_step": True}},
    "cavia": {
        "any": {"fixed_exploration": False, "limit_initial_kl": True, "hidden_sizes": (64,)},
        "tabular": _CONTEXT,
        "random MDP": _CONTEXT,
        "grid": _CONTEXT,
        "room": _CONTEXT,
        "navigation": _EXPLORING | {"context_size": 16, "hidden_gains": (16.0,), "max_kl": 0.3},
    },
    "promp": {
        "any": {"fixed_exploration": False},
        "navigation": _EXPLORING | {"hidden_sizes": (16,), "hidden_gains": (), "inner_kl": 0.3},
    },
}


def kind_of(env: Any) -> str:
    """The row of the presets, from what the env declares about itself."""
    base = env.unwrapped
    dynamics = getattr(base, "dynamics", None)
    discrete = not isinstance(env.action_space, gym.spaces.Box)
    if env.action_space == base.action_space:  # Otherwise a wrapper has made it another problem.
        if kind := _TUNED.get(type(getattr(base, "distribution", None))):
            return kind
        if discrete and hasattr(dynamics, "state_observations"):
            if getattr(dynamics, "horizon", None) == 1:
                return "bandit" if getattr(dynamics, "bernoulli", False) else "noisy bandit"
            return "grid" if hasattr(dynamics, "positions") else "tabular"
    return "discrete" if discrete else "continuous"


def preset_for(env: Any, preset: str, recipe: str = "maml") -> Settings:
    """A config takes those that it has. "own-policy" is the default for a module of the user's."""
    one_of("preset", preset, ("default", "own-policy", "reference"))
    if not isinstance(env, gym.Env):
        raise TypeError(f"MAML needs one Gymnasium env, as made by gym.make, got {env!r}")
    if preset == "reference":
        sizes = _REFERENCE[not isinstance(env.action_space, gym.spaces.Box)]
        return {"iterations": 500, "inner_step_size": 0.1, "scale_pictures": True} | sizes
    kind, variant = kind_of(env), _VARIANTS.get(recipe, {})
    kind = _ANY_NETWORK.get(kind, kind) if preset == "own-policy" else kind
    settings = _COMMON | _KINDS[kind] | variant.get("any", {}) | variant.get(kind, {})
    return {"scale_pictures": True, "decay_iterations": settings.get("iterations", 100)} | settings
