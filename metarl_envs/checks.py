"""Argument checks whose errors say what was wrong, what was given and what would work."""

import difflib
import inspect
import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from metarl_envs.limits import MAX_ENTRIES

Name = TypeVar("Name")


def _span(low: float, high: float | None) -> str:
    first, last = (f"{end or 0:,}".removesuffix(".0") for end in (low, high))
    return f"of at least {first}" if high is None else f"from {first} to {last}"


def whole(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an `int` within the inclusive bounds."""
    integral = isinstance(value, Integral) and not isinstance(value, bool)
    if integral and low <= value and (high is None or value <= high):  # type: ignore[operator]
        return int(value)  # type: ignore[call-overload,no-any-return]
    error = ValueError if integral else TypeError
    raise error(f"{name} must be a whole number {_span(low, high)}, got {value!r}")


def real(name: str, value: object, low: float, high: float | None = None) -> float:
    """Return `value` as a finite `float` within the inclusive bounds."""
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number {_span(low, high)}, got {value!r}")
    number = float(value)
    if not math.isfinite(number) or number < low or (high is not None and number > high):
        raise ValueError(f"{name} must be a finite number {_span(low, high)}, got {value!r}")
    return number


def flag(name: str, value: object) -> bool:
    """Return `value` as a `bool`; the text "false" must not pass for true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def one_of(kind: str, name: Name, known: Iterable[object]) -> Name:
    """Return `name` if it is known; otherwise suggest the nearest name that is."""
    choices = list(known)
    if name in choices:
        return name
    spelt = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), spelt, n=1)
    listed = ", ".join(spelt.values())
    hint = f"did you mean {spelt[nearest[0]]!r}?" if nearest else f"choose from {listed}"
    raise ValueError(f"unknown {kind} {name!r}; {hint}")


def known_keys(kind: str, given: Iterable[object], known: Iterable[object]) -> None:
    """Refuse the first of `given` that is not known."""
    choices = list(known)
    for name in given:
        one_of(kind, name, choices)


def fits(what: str, entries: int) -> None:
    """Refuse an array that would be past the limit, before it is allocated."""
    if entries > MAX_ENTRIES:
        raise ValueError(f"{what} would hold {entries:,} numbers; the limit is {MAX_ENTRIES:,}")


def takes_keyword(function: Callable[..., Any], name: str) -> bool:
    """By that name, or through `**kwargs` as a wrapper that forwards its arguments does."""
    parameters = inspect.signature(function).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)
