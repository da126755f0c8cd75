"""The batched form of an env of ours, where that surely plays as the env does."""

from typing import Any

from gymnasium.vector import AutoresetMode


def is_untouched(env: Any) -> bool:
    """Whether an env is one of ours: not a subclass, and with none of its methods replaced."""
    kind = type(env)
    ours = "as_vector" in vars(kind) and kind.__module__.startswith("metarl_envs.")
    return ours and not any(callable(getattr(kind, name, None)) for name in vars(env))


def native_vector(
    env: Any, num_envs: int, autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
) -> Any:
    """`env` as a vector env, on its task; None for a wrapped, subclassed or foreign env.

    The one wrapper that it keeps is `AddChannel`.
    """
    return env.as_vector(num_envs, autoreset_mode) if is_untouched(env) else None
