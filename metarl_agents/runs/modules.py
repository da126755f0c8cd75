"""The user's objects in a run, such as `policy=`. A folder holds only their labels."""

import hashlib
import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from metarl_agents.identity import Checksums, checksum, held, is_users
from metarl_agents.registry import Algorithm
from metarl_agents.runs.generators import GlobalGenerators

_TORCHS = ("training", "_parameters", "_modules", "_non_persistent", "_forward", "_flat", "_all")
_OWNERS: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
"""For each module: the `left` of the run that used it last. See `claim`."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def split_modules(
    algorithm: Algorithm, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The modules among `keywords`, and the rest. A module that is None is not given."""
    fields = algorithm.config.__dataclass_fields__
    if keywords.keys() <= fields.keys():  # without importing the trainer, and so torch
        return {}, dict(keywords)
    names = algorithm.modules
    modules = {key: keywords[key] for key in names if keywords.get(key) is not None}
    return modules, {key: value for key, value in keywords.items() if key not in names}


def _makes_one(given: Any) -> bool:
    """Whether it is a class or a function that needs no arguments."""
    if hasattr(given, "state_dict") and not isinstance(given, type):
        return False
    try:
        parameters = inspect.signature(given).parameters.values()
    except (TypeError, ValueError):
        return False
    return all(
        each.default is not each.empty or each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        for each in parameters
    )


def made(modules: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The modules, with each function called under `seed`: so seeds differ in first weights."""
    if not any(map(_makes_one, modules.values())):
        return dict(modules)
    with GlobalGenerators(seed).in_use():
        return {name: given() if _makes_one(given) else given for name, given in modules.items()}


def label(module: Any) -> str:
    """Its class, and a digest of its layers and their shapes. Weights are no part of it."""
    if isinstance(module, partial):
        return f"{label(module.func)} {checksum(module)[:8]}"
    if isinstance(module, type) or not hasattr(module, "state_dict"):
        return str(getattr(module, "__name__", type(module).__name__))
    shapes = [
        (key, list(getattr(value, "shape", ()))) for key, value in module.state_dict().items()
    ]
    # Names of classes, and not their reprs, which change with the version of torch.
    layers = [type(layer).__name__ for layer in getattr(module, "modules", list)()][1:]
    return f"{type(module).__name__} {digest(shapes, layers)}"


def same_layers(one: str, other: str) -> bool:
    """Whether two labels differ at most by the class's name."""
    return one.split()[-1] == other.split()[-1]


def _is_network(module: Any) -> bool:
    return hasattr(module, "named_parameters") and not isinstance(module, type)


def layers_of(modules: Mapping[str, Any]) -> list[Any]:
    """Every layer of the networks, and the other modules themselves."""
    return [
        layer
        for module in modules.values()
        for layer in (module.modules() if _is_network(module) else [module])
    ]


def labels(modules: Mapping[str, Any]) -> dict[str, str]:
    for name, module in modules.items():
        layers = layers_of({name: module})
        if any(getattr(layer, "has_uninitialized_params", bool)() for layer in layers):
            raise ValueError(f"the {name} has lazy layers of unknown size; call it once first")
    return {name: label(module) for name, module in modules.items()}


def options(modules: Mapping[str, Any]) -> Checksums:
    """What labels do not show: strides, slopes, temperatures and such, and what is frozen."""
    found: Checksums = {}
    for name, module in modules.items():
        values: list[Any] = [module]
        if _is_network(module):
            values = [pair for pair in module.named_parameters() if not pair[1].requires_grad]
        for layer in layers_of({name: module}):
            own = is_users(type(layer))  # a library's private attributes are its workings
            values += [
                (key, value)
                for key, value in held(layer).items()
                if key == "_buffers"
                or not (
                    key.startswith(_TORCHS if own else ("_", "training")) or key.endswith("_hooks")
                )
            ]
        found[f"the set-up of the {name}"] = checksum(values)
    return found


def claim(modules: Mapping[str, Any], left: dict[str, str]) -> None:
    """Refuse to go on with a network that another run has trained or loaded into since.

    A run trains the user's very module, so `[load(path, policy=net) for path in paths]` would be
    the last run several times. `left` has the weights as they were when another run took over.
    """
    for name, module in modules.items():
        if _is_network(module) and (last := _OWNERS.setdefault(module, left)) is not left:
            weights, key = checksum([*module.parameters()]), str(id(module))
            if left.get(key, weights) != weights:
                raise ValueError(
                    f"this agent's weights are gone: another agent was given the same {name} "
                    "object, and has trained it or loaded into it since; give each agent a module "
                    "of its own, or pass the class"
                )
            last[key], _OWNERS[module] = weights, left
