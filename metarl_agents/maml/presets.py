"""Settings for each task distribution. Whatever is not named keeps `MAMLConfig`'s default."""

from typing import Any

import gymnasium as gym

from metarl_envs import TabularDynamics
from metarl_envs.checks import one_of
from metarl_envs.families import distributions

Settings = dict[str, Any]

# Plain MAML at the sizes of pytorch-maml-rl, for comparisons.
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

_ANY_ENV: Settings = {
    "learn_step_sizes": True,
    "max_kl": 0.03,
    "limit_initial_kl": True,
    "kl_decay": 0.1,
    "cg_damping": 1e-3,
}
_TABULAR: Settings = {
    "iterations": 200,
    "tasks": 50,
    "hidden_sizes": (64,),
    "inner_step_size": 30.0,
    "learn_step_sizes": True,
    "average_visits": True,
    "discount": 0.85,
    "gae_lambda": 0.5,
    "limit_initial_kl": True,
    "kl_decay": 0.05,
    "decay_iterations": 200,
    "cg_damping": 1e-3,
}
_BANDIT = _TABULAR | {"iterations": 100, "decay_iterations": 100, "tasks": 200}
_GRID = _TABULAR | {
    "iterations": 150,
    "decay_iterations": 150,
    "hidden_sizes": (128,),
    "discount": 0.9,
    "gae_lambda": 0.6,
    "fixed_exploration": True,
    "max_kl": 0.05,
    "limit_initial_kl": False,
}
_NAVIGATION: Settings = {
    "iterations": 100,
    "tasks": 10,
    "episodes": 40,
    "hidden_sizes": (16,),
    "inner_steps": 3,
    "inner_step_size": 4.0,
    "step_decay": 0.05,
    "learn_step_sizes": True,
    "discount": 0.0,
    "outer_discount": 0.9,
    "score_every_step": True,
    "fixed_exploration": True,
    "max_kl": 0.5,
    "kl_decay": 0.1,
    "cg_iterations": 6,
    "cg_damping": 1e-3,
}

_DEFAULTS: dict[type, Settings] = {
    distributions.TabularMDP: _TABULAR | {"discount": 0.1, "gae_lambda": 1.0},
    distributions.BernoulliBandit: _BANDIT,
    distributions.GaussianBandit: _BANDIT | {"average_visits": False},
    distributions.GridWorld: _GRID,
    distributions.Navigation2D: _NAVIGATION,
}


def preset_for(env: Any, preset: str) -> Settings:
    """The "default" or "reference" settings for `env`."""
    one_of("preset", preset, ("default", "reference"))
    check_is_env(env)
    base, discrete = env.unwrapped, isinstance(env.action_space, gym.spaces.Discrete)
    if preset == "reference":
        settings = _REFERENCE_DISCRETE if discrete else _REFERENCE_CONTINUOUS
    elif env.action_space != base.action_space:  # A wrapper has made it another problem.
        settings = _ANY_ENV
    else:
        tabular = isinstance(getattr(base, "dynamics", None), TabularDynamics)
        distribution = type(getattr(base, "distribution", None))
        settings = _DEFAULTS.get(distribution, _TABULAR if tabular else _ANY_ENV)
    return dict(settings)


def check_is_env(env: object) -> None:
    if not isinstance(env, gym.Env):
        raise TypeError(f"MAML needs one Gymnasium env, as made by gym.make, got {env!r}")
