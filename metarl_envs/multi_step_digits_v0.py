"""The multi-step game. Each form takes the fields of `MultiStepDigitsRules`, and `render_mode`."""

from metarl_envs.adapters.game_registry import Forms
from metarl_envs.games.digits.rules import MultiStepDigitsRules

__all__ = ["env", "parallel_env", "raw_env", "vector_env"]

_forms = Forms(MultiStepDigitsRules)
parallel_env, vector_env = _forms.parallel_env, _forms.vector_env
raw_env = env = _forms.env
