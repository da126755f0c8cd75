"""A nested state as named arrays and JSON, such as an optimiser's `state_dict()`, and back.

What JSON lacks is an object with one key that begins with `$`. No value names a class or a module.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from metarl_agents.runs.checkpoint import Arrays


def take_apart(state: Mapping[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """The state with a reference in place of each tensor and array, and those by their paths."""
    arrays: dict[str, Any] = {}

    def store(path: str, array: Any) -> str:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"the state's {path} is an array of {array.dtype}, not of real numbers")
        while path in arrays:
            path += "'"
        arrays[path] = np.array(array)  # a copy: training may go on
        return path

    def plain(value: Any, path: str) -> Any:
        if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:  # NumPy has none
            return {"$bfloat16": store(path, value.float().numpy(force=True))}
        if isinstance(value, torch.Tensor):
            return {"$tensor": store(path, value.numpy(force=True))}
        if isinstance(value, np.ndarray):
            return {"$array": store(path, value)}
        if isinstance(value, np.number):
            return {"$scalar": store(path, value)}
        if isinstance(value, Mapping):
            items = {key: plain(item, f"{path}.{key}") for key, item in value.items()}
            if all(isinstance(key, str) and not key.startswith("$") for key in items):
                return items
            return {"$items": [[plain(key, path), item] for key, item in items.items()]}
        if isinstance(value, list | tuple):
            listed = [plain(item, f"{path}.{index}") for index, item in enumerate(value)]
            return listed if isinstance(value, list) else {"$tuple": listed}
        if isinstance(value, str | int | float | np.bool_ | None):
            return bool(value) if isinstance(value, np.bool_) else value
        raise TypeError(
            f"the state's {path} is a {type(value).__name__}; state_dict() may hold only tensors, "
            "arrays and JSON values, since nothing is pickled"
        )

    if not isinstance(state, Mapping) or not all(isinstance(key, str) for key in state):
        raise TypeError(f"state_dict() must return a dict with names as keys, got {state!r:.60}")
    return {key: plain(value, key) for key, value in state.items()}, arrays


def check_modules_saved(agent: Any) -> None:
    """Refuse a network that a subclass holds, but that would be neither trained nor saved."""
    if not hasattr(agent, "draw_extras") and (
        hooks := {"extra_modules", "extra_loss"} & {*dir(agent)}
    ):
        raise TypeError(
            f"{type(agent).__name__} defines {min(hooks)}, which MAML's family does not call; "
            "override inner_objective or outer_step, and add tensors to self.meta.extras"
        )
    saved = {array.tobytes() for array in take_apart(agent.state_dict())[1].values()}
    for name, value in vars(agent).items():
        held = (
            value.values() if isinstance(value, dict) else value if type(value) is list else [value]
        )
        weights = [
            w for each in held if isinstance(each, torch.nn.Module) for w in each.parameters()
        ]
        weights += [each for each in held if isinstance(each, torch.nn.Parameter)]
        arrays = take_apart({name: [each for each in weights if each.requires_grad]})[1]
        if any(array.tobytes() not in saved for array in arrays.values()):
            hook = "extra_modules()" if hasattr(agent, "extra_modules") else "self.meta.extras"
            raise ValueError(
                f"{type(agent).__name__}.{name} would be neither trained nor saved; add it through "
                f"{hook}, or freeze it with requires_grad_(False)"
            )


def put_together(values: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    """The state that `take_apart` was given."""
    makers: dict[str, Any] = {
        "$tensor": lambda path: torch.tensor(arrays[path]),
        "$bfloat16": lambda path: torch.tensor(arrays[path]).bfloat16(),
        "$array": lambda path: arrays[path].copy(),
        "$scalar": lambda path: arrays[path][()],
        "$items": lambda pairs: dict(map(revived, pairs)),
        "$tuple": lambda items: tuple(map(revived, items)),
    }

    def revived(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(revived, value)]
        if not isinstance(value, dict):
            return value
        for marker in value.keys() & makers:
            return makers[marker](value[marker])
        return {key: revived(item) for key, item in value.items()}

    return {key: revived(value) for key, value in values.items()}
