"""The settings that every algorithm has, and the checks of settings. It does not import torch."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args, get_origin

from metarl_envs.checks import flag, one_of, real, whole
from metarl_envs.limits import MAX_HORIZON

MAX_WIDTH = 4_096
MAX_DEPTH = 32

_IN_EVERY_CONFIG = {
    "seed": (0, None),
    "env_steps": (0, None),
    "iterations": (0, None),
    "max_steps": (1, MAX_HORIZON),
}


@dataclass(frozen=True)
class RunConfig:
    seed: int = 0
    """Decides the first weights, the tasks and all that is sampled."""
    env_steps: int | None = None
    """The length of the run, which every schedule follows. By default it suits the env."""
    iterations: int | None = None
    """The length in iterations, in place of env_steps. Of both, the first to be reached holds."""
    device: str = "cpu"
    """The torch device."""


def check_fields(
    config: Any,
    whole_numbers: Mapping[str, tuple[int, int | None]],
    real_numbers: Mapping[str, tuple[float, float]],
) -> None:
    """Hold the named numbers to their bounds, and flags, choices and `device` to their types.

    They become Python's own values. A field may be None if its type or its default says so.
    """
    values, whole_numbers = vars(config), {**_IN_EVERY_CONFIG, **whole_numbers}
    for field in fields(config):
        name, value = field.name, values.get(field.name)
        optional = field.default is None or type(None) in get_args(field.type)
        if not field.init or (optional and value is None):
            continue
        if name in whole_numbers:
            values[name] = whole(name, value, *whole_numbers[name])
        elif name in real_numbers:
            values[name] = real(name, value, *real_numbers[name])
        elif field.type in (bool, "bool"):
            values[name] = flag(name, value)
        elif get_origin(field.type) is Literal:
            one_of(f"value of {name}", value, get_args(field.type))
    if not isinstance(config.device, str):
        raise TypeError(f"device must be a name such as 'cpu' or 'cuda', got {config.device!r}")
