# ruff: noqa: E402
"""Task families as gymnax envs and games as JaxMARL envs, on the rules that NumPy plays."""

from typing import Any

from metarl_envs.extras import require_extra

require_extra("jaxmarl", "jax")
require_extra("gymnax", "jax")

from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.checks import one_of
from metarl_envs.jax.games import JaxGame
from metarl_envs.jax.tasks import JaxTaskEnv, TaskParams
from metarl_envs.jax.trials import Trials

__all__ = ["JaxGame", "TaskParams", "Trials", "make", "make_game"]


def make(
    env_id: str, trial_episodes: int | None = None, **arguments: Any
) -> tuple[Any, TaskParams]:
    """A gymnax env and its default params, from the id and keywords that `gym.make` takes."""
    if "resample_task" in arguments:
        raise ValueError("params take the place of resample_task: use vmap, or trial_episodes")
    bare = JaxTaskEnv(env_id.removeprefix("metarl_envs:"), **arguments)
    env = bare if trial_episodes is None else Trials(bare, trial_episodes)
    return env, env.default_params


def make_game(env_id: str, **arguments: Any) -> JaxGame:
    """A JaxMARL env, from the id and keywords that `pettingzoo.make` takes."""
    return JaxGame(GAMES[one_of("game", env_id, GAMES)](**arguments).rules)
