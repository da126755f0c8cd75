"""Tiny Hanabi. Each form takes `render_mode`."""

from metarl_envs.adapters.game_registry import Forms
from metarl_envs.games.tiny_hanabi import TinyHanabiRules

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

_forms = Forms(TinyHanabiRules)
parallel_env, vector_env = _forms.parallel_env, _forms.vector_env
raw_env = env = _forms.env
