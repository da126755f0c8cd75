"""The check that a stored state fits a trainer, made before anything is overwritten."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from metarl_envs.checks import known_keys


def check_tensors(given: Mapping[str, Any], own: Mapping[str, Tensor], prefix: str = "") -> None:
    """Refuse `given` unless it can take the place of `own`, name by name.

    A tensor must be finite unless the one that it replaces is not, as an attention mask may be.
    """
    known_keys("entry of the state", (prefix + name for name in given), (prefix + k for k in own))
    for name, tensor in own.items():
        value = given.get(name)
        same_shape = isinstance(value, Tensor) and value.shape == tensor.shape
        if not (same_shape and torch.can_cast(given[name].dtype, tensor.dtype)):
            raise ValueError(f"{prefix}{name} must be {_form(tensor)}, got {_form(value)}")
        if tensor.isfinite().all() and not given[name].isfinite().all():
            raise ValueError(f"{prefix}{name} must be finite, got NaN or infinity")


def _form(value: Any) -> str:
    return f"{value.dtype} {tuple(value.shape)}" if isinstance(value, Tensor) else f"{value!r:.60}"
