"""The user's objects in a run, such as `policy=`. A folder holds only their labels."""

import ast
import hashlib
import inspect
import re
import sys
import textwrap
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from metarl_agents.registry import Algorithm

_LIBRARIES = {"metarl_agents", "metarl_envs", "torch", *sys.stdlib_module_names}


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def module_names(algorithm: Algorithm) -> tuple[str, ...]:
    names = getattr(algorithm.trainer, "modules", ())  # an nn.Module has a method so called
    return tuple(names) if isinstance(names, tuple | list) else ()


def split_modules(
    algorithm: Algorithm, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The modules among `keywords`, and the rest. A module that is None is not given."""
    fields = algorithm.config.__dataclass_fields__
    if keywords.keys() <= fields.keys():  # without importing the trainer, and so torch
        return {}, dict(keywords)
    names = module_names(algorithm)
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
        each.default is not each.empty or each.kind is each.VAR_KEYWORD for each in parameters
    )


def made(modules: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The modules, with each function called under `seed`: so seeds differ in first weights."""
    if not any(map(_makes_one, modules.values())):
        return dict(modules)
    from metarl_agents.runs.generators import GlobalGenerators

    with GlobalGenerators(seed).in_use():
        return {name: given() if _makes_one(given) else given for name, given in modules.items()}


def label(module: Any) -> str:
    """Its class, and a digest of its layers and their shapes. Weights are no part of it."""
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


def _statements(thing: Any) -> str:
    """Its source without comments, docstrings and layout; nothing where there is no source."""
    with suppress(OSError, TypeError, SyntaxError):
        tree = ast.parse(textwrap.dedent(inspect.getsource(thing)))
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value = ast.Constant(...)
        return re.sub(r"^\s*\.\.\.\n?", "", ast.unparse(tree), flags=re.MULTILINE).strip()
    return ""


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str)


def _options(module: Any) -> list[Any]:
    """What shapes do not show: strides, slopes, temperatures and such, and what is frozen."""
    if isinstance(module, type) or not hasattr(module, "named_parameters"):
        return []
    values = [
        (name, key, value)
        for name, layer in module.named_modules()
        for key, value in sorted(vars(layer).items())
        if _is_plain(value) and key != "training" and not key.startswith("_")
    ]
    return values + [name for name, each in module.named_parameters() if not each.requires_grad]


def _code_of(algorithm: Algorithm, modules: Collection[Any]) -> str | None:
    """A digest of the user's own classes, and of how the modules were set up."""
    classes = [module if isinstance(module, type) else type(module) for module in modules]
    classes += [] if algorithm.built_in else [algorithm.trainer]
    own = [
        base
        for cls in classes
        for base in cls.__mro__
        if base.__module__.partition(".")[0] not in _LIBRARIES
    ]
    sources = [*map(_statements, own)]
    parts = [sources if all(sources) else [], *filter(None, map(_options, modules))]
    return digest(*parts) if any(parts) else None


def labelled(algorithm: Algorithm, modules: Mapping[str, Any]) -> dict[str, Any]:
    """The fields `modules` and `code` of a run's record."""
    for name, module in modules.items():
        layers: Any = getattr(module, "modules", list)() if not isinstance(module, type) else ()
        if any(getattr(layer, "has_uninitialized_params", bool)() for layer in layers):
            raise ValueError(f"the {name} has lazy layers of unknown size; call it once first")
    labels = {name: label(module) for name, module in modules.items()}
    return {"modules": labels, "code": _code_of(algorithm, modules.values())}
