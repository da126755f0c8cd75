"""The levers game. Each form takes the fields of `LeversRules`, and `render_mode`."""

from metarl_envs.adapters.game_registry import Forms
from metarl_envs.games.levers import LeversRules

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

_forms = Forms(LeversRules)
parallel_env, vector_env = _forms.parallel_env, _forms.vector_env
raw_env = env = _forms.env
