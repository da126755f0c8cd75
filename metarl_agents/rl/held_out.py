"""A game on its training data and on its held-out data, inside whatever wraps it."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any


def held_out_arguments(env: Any) -> Mapping[str, Any]:
    """Those that give the game on data that is kept from training; empty if it has none."""
    return getattr(getattr(env.unwrapped, "rules", None), "held_out", {})


def move_to_held_out(env: Any, kept: Collection[str] = ()) -> Any:
    """Change `env` itself, but for the arguments that are `kept`."""
    if changes := {key: v for key, v in held_out_arguments(env).items() if key not in kept}:
        env.unwrapped.rules = replace(env.unwrapped.rules, **changes)
    return env


def is_held_out(env: Any) -> bool:
    arguments = held_out_arguments(env).items()
    return bool(arguments) and all(getattr(env.unwrapped.rules, k) == v for k, v in arguments)


def other_split(env: Any) -> Any:
    """A copy on the held-out data or, if `env` is on that, on the data of the default arguments.

    None if there is no other.
    """
    if not (held_out := held_out_arguments(env)):
        return None
    if not is_held_out(env):
        return move_to_held_out(deepcopy(env))
    rules = env.unwrapped.rules
    defaults = {key: getattr(type(rules), key, value) for key, value in held_out.items()}
    if defaults == held_out:
        return None
    env = deepcopy(env)
    env.unwrapped.rules = replace(rules, **defaults)
    return env
