"""Which runs are one method, and what to call methods that share a name."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Run = TypeVar("Run")

_MOST_IN_A_LABEL = 3
_UNSET = "unset"
_CHECKSUM = re.compile(r"(?=.*[a-f])[0-9a-f]{8,}|[0-9]{16,}")


@dataclass(frozen=True)
class Method(Generic[Run]):
    """Runs that differ by seed alone."""

    name: str
    label: str
    """The name, then the settings that tell it from others of that name."""
    runs: list[Run]
    left_out: str = ""
    """Its further differences from those, for which the label had no room."""


def printable(text: str) -> str:
    """With line breaks and terminal escapes spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def methods(
    runs: Iterable[Run], identify: Callable[[Run], tuple[str, Mapping[str, Any]]]
) -> list[Method[Run]]:
    """Group runs by their name and settings, in the order in which they come. Labels are unique."""
    named: dict[str, dict[frozenset[tuple[str, str]], tuple[dict[str, str], list[Run]]]] = {}
    for run in runs:
        name, settings = identify(run)
        flat = _flattened(settings)
        named.setdefault(name, {}).setdefault(frozenset(flat.items()), (flat, []))[1].append(run)
    labelled: dict[str, Method[Run]] = {}
    for name, variants in named.items():
        recorded = [flat for flat, _ in variants.values() if flat]
        shown, hidden = _telling_keys(recorded)
        for flat, members in variants.values():
            rest = _listed(flat, [key for key in hidden if flat and _is_rare(key, flat, recorded)])
            label = f"{name} ({_listed(flat, shown)}{', ...' * bool(rest)})" if shown else name
            if not flat and len(variants) > 1:
                label = f"{name} (settings not recorded)"
            while label in labelled or (label != name and label in named):  # a user's own such name
                label += "'"
            labelled[label] = Method(name, label, members, rest)
    return list(labelled.values())


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Values as text, equal where the values are: 1 and 1.0, a list and a tuple."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(_flattened(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = _text(value)
    return flat


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Mapping):
        return json.dumps(value, sort_keys=True, default=str)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _telling_keys(variants: list[dict[str, str]]) -> tuple[list[str], list[str]]:
    """The keys for a label, and the other readable ones that differ.

    A label has all that differ if they are few, else just enough. A checksum is the last resort.
    """

    def distinct(keys: list[str]) -> int:
        return len({tuple(flat.get(key) for key in keys) for flat in variants})

    keys = dict.fromkeys(key for flat in variants for key in flat)
    differing = [key for key in keys if distinct([key]) > 1]
    sums = [k for k in differing if all(_CHECKSUM.fullmatch(v[k]) for v in variants if k in v)]
    readable = [key for key in differing if key not in sums]
    shown = readable.copy() if len(readable) <= _MOST_IN_A_LABEL else []
    for choices in (readable, sums):
        while distinct(shown) < distinct(shown + choices):
            shown.append(max(choices, key=lambda key: distinct([*shown, key])))
    return shown, [key for key in readable if key not in shown]


def _is_rare(key: str, flat: dict[str, str], variants: list[dict[str, str]]) -> bool:
    """A value that most of the variants have goes without saying."""
    return 2 * sum(other.get(key) == flat.get(key) for other in variants) <= len(variants)


def _listed(flat: Mapping[str, str], keys: list[str]) -> str:
    values = (flat.get(key, _UNSET) for key in keys)
    short = (value[:8] if _CHECKSUM.fullmatch(value) else value for value in values)
    return ", ".join(f"{key}={value}" for key, value in zip(keys, short, strict=True))
