"""A run trains and loads the user's very module, so a second run can overwrite its weights.

Left unnoticed, `[load(path, policy=net) for path in paths]` would be the last run several times.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import nn

_HOLDERS: WeakKeyDictionary[nn.Module, WeakSet["Loan"]] = WeakKeyDictionary()
"""The loans whose weights a module holds. There are several if it is frozen, or loaded alike."""


class Loan:
    """One run's use of one module."""

    def __init__(self, name: str, module: nn.Module) -> None:
        self._name, self._module, self._overwritten = name, module, False

    def check(self) -> None:
        if self._overwritten:
            raise ValueError(
                f"this agent's weights are gone: another agent was given the same {self._name} "
                "object, and has trained it or loaded into it since; give each agent a module of "
                "its own, or pass the class"
            )

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around whatever may change the weights, which are then this loan's."""
        self.check()
        holders = _HOLDERS.setdefault(self._module, WeakSet())
        others = [each for each in holders if each is not self]
        before = [each.detach().clone() for each in self._module.parameters()] if others else []
        try:
            yield
        finally:
            if not all(map(_same, before, self._module.parameters())):
                holders.clear()
                for each in others:
                    each._overwritten = True
            holders.add(self)


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return torch.equal(one, other.to(one))


def loans_of(modules: Mapping[str, Any]) -> list[Loan]:
    return [Loan(name, each) for name, each in modules.items() if isinstance(each, nn.Module)]
