"""The colour-digit game. Each form takes the fields of `ColourDigitRules`, and `render_mode`."""

from metarl_envs.adapters.game_registry import Forms
from metarl_envs.games.digits.rules import ColourDigitRules

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

_forms = Forms(ColourDigitRules)
parallel_env, vector_env = _forms.parallel_env, _forms.vector_env
raw_env = env = _forms.env
