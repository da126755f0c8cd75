"""Settings for each task distribution. Whatever is not named keeps `MAMLConfig`'s default."""

from typing import Any

import gymnasium as gym

from metarl_envs.checks import one_of
from metarl_envs.tasks import distributions

Settings = dict[str, Any]

# The sizes of pytorch-maml-rl, for comparisons.
_REFERENCE_DISCRETE: Settings = {
    "iterations": 500,
    "tasks": 30,
    "hidden_sizes": (100, 100),
    "nonlinearity": "relu",
    "inner_step_size": 0.1,
    "discount": 0.95,
}
_REFERENCE_CONTINUOUS: Settings = {
    "iterations": 500,
    "hidden_sizes": (64, 64),
    "scale_actions": False,
    "inner_step_size": 0.1,
}

_TABULAR: Settings = {
    "iterations": 300,
    "tasks": 30,
    "hidden_sizes": (64,),
    "inner_step_size": 20.0,
    "average_visits": True,
    "max_kl": 0.02,
    "kl_decay": 0.05,
    "cg_damping": 1e-3,
}

_DEFAULTS: dict[type, Settings] = {
    distributions.TabularMDP: _TABULAR | {"discount": 0.1},
    distributions.BernoulliBandit: _TABULAR,
    distributions.GaussianBandit: _TABULAR,
    distributions.GarnetMDP: _TABULAR | {"discount": 0.85, "gae_lambda": 0.5},
    distributions.GridWorld: _TABULAR | {"discount": 0.9, "gae_lambda": 0.6},
    distributions.Navigation2D: {},
}


def preset_for(env: Any, preset: str) -> Settings:
    """The "default" or "reference" settings for `env`."""
    one_of("preset", preset, ("default", "reference"))
    check_is_env(env)
    discrete = isinstance(env.action_space, gym.spaces.Discrete)
    distribution = getattr(env.unwrapped, "distribution", None)
    if preset == "reference":
        settings = _REFERENCE_DISCRETE if discrete else _REFERENCE_CONTINUOUS
    else:
        settings = _DEFAULTS.get(type(distribution), {})
    return dict(settings)


def check_is_env(env: object) -> None:
    if not isinstance(env, gym.Env):
        raise TypeError(f"MAML needs one Gymnasium env, as made by gym.make, got {env!r}")
