"""The traffic junction. Each form takes the fields of `JunctionRules`, and `render_mode`."""

from metarl_envs.adapters.game_registry import Forms
from metarl_envs.games.junction.rules import JunctionRules

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

_forms = Forms(JunctionRules)
parallel_env, vector_env = _forms.parallel_env, _forms.vector_env
raw_env = env = _forms.env
