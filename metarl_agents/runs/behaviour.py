"""How an env behaves under a fixed script, and whether two envs can be told apart by that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_agents.runs.modules import digest

BARE = "bare "
"""Before the name of a trace that was taken under the wrappers."""

# Two processors may differ in the last digits, and a simulator magnifies that within a few steps.
_SHARE_OF_SPREAD = 1e-3
_SHARE_OF_SIZE = 2e-5
_STEADY_CHANGES = 8


@dataclass(frozen=True)
class Behaviour:
    """What `probe` saw. It is all JSON, and is kept in a checkpoint's header."""

    traces: dict[str, list[list[float]]]
    """For observations, rewards and so on: each number's least and greatest over the repeats."""
    constants: dict[str, Any]
    """Values that play left alone, such as a wrapper's arguments and the length of an episode."""
    rewritten: list[str]
    """Which of "observations", "actions" and "rewards" the wrappers change."""
    columns: str
    """For each input: "b" if it is 0 or 1, "r" if it takes many values, "-" if unknown."""
    one_hot: bool
    classes: list[str]
    """Those of the env under its wrappers that are not every env's."""
    rules: str
    """A digest of the class of its dynamics or rules, and of layers that could not be watched."""
    channel: str
    """A digest of who can say what to whom."""

    def differs(self, other: "Behaviour", trace: str) -> bool:
        """Whether some number was higher in every repeat of one env than in any of the other.

        For one env, whatever its noise, each order of the 16 + 16 repeats is equally likely, so
        that happens to a number with a chance of 2 / C(32, 16), or 3 in a billion.
        """
        if trace not in self.traces or trace not in other.traces:
            return False
        ours, theirs = np.array(self.traces[trace]), np.array(other.traces[trace])
        both = np.concatenate([ours, theirs])
        margin = _SHARE_OF_SPREAD * np.ptp(both) + _SHARE_OF_SIZE * np.abs(both).max()
        return bool(np.maximum(ours[0] - theirs[-1], theirs[0] - ours[-1]).max() > margin)

    def other_constants(self, other: "Behaviour") -> list[str]:
        ours, theirs = self.constants, other.constants
        return [
            f"{key} is {ours[key]}, not {theirs[key]}"
            for key in ours
            if key in theirs and not _close(ours[key], theirs[key])
        ]

    def changes(self, other: "Behaviour") -> str:
        """How `other` is another env, in words; empty if nothing shows that it is."""
        traces = [name for name in self.traces if not name.startswith(BARE)]
        unlike = [name for name in traces if self.differs(other, name)]
        found = self.other_constants(other)[:2]
        found += [f"the same play gives other {' and '.join(unlike)}"] if unlike else []
        return "; ".join(found)

    def digest(self) -> str:
        """Coarse enough to be equal on two processors. Noisy traces are left out."""
        exact = {name: np.array(trace[0]) for name, trace in self.traces.items() if len(trace) == 1}
        sizes = {name: np.abs(trace).max() for name, trace in exact.items()}
        shapes = [np.round(exact[n].mean() / (sizes[n] or 1), 3) + 0.0 for n in exact]
        return digest([f"{size:.3g}" for size in (*sizes.values(), *shapes)], self.constants)


def _close(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and np.allclose(one, other, rtol=1e-6, atol=0)


def envelope(repeats: NDArray[np.float64]) -> list[list[float]] | None:
    """Of one trace (repeats, steps, columns): its least and greatest values, or its only ones.

    Each column's mean and root mean square are added, since a change shows in them through noise.
    None if the trace drifts, as behind a normaliser of the user's own: it then depends on the past.
    """
    sums = repeats.mean(1, keepdims=True), np.sqrt(np.square(repeats).mean(1, keepdims=True))
    numbers = np.concatenate([repeats, *sums], axis=1).reshape(len(repeats), -1)
    signs = np.sign(np.diff(numbers[1:], axis=0))
    one_way = np.abs(signs.sum(0)) == np.abs(signs).sum(0)
    if (one_way & (np.abs(signs).sum(0) >= _STEADY_CHANGES)).any():
        return None
    low, high = numbers.min(0), numbers.max(0)
    sides = [low] if np.array_equal(low, high) else [low, high]
    return [[float(f"{number:.7g}") for number in side] for side in sides]


def changes_between(stored: Sequence[Behaviour], now: Sequence[Behaviour]) -> str:
    """Empty if the env, as it was at some time in one run, is that of the other."""
    found = [before.changes(after) for before in stored for after in now]
    return found[0] if found and all(found) else ""


def fingerprint(behaviours: Sequence[Behaviour]) -> dict[str, str]:
    """An entry for an identity, by which runs on envs of one name are kept apart."""
    return {"env behaviour": " ".join(each.digest() for each in behaviours)} if behaviours else {}
