"""How an env tells that it is a pickled copy, which must not play the original's games again."""

from copy import deepcopy
from typing import Any


class KnowsUnpickling:
    """SuperSuit and worker pools multiply an env by pickling it, generator and all.

    `deepcopy` is left as an exact snapshot.
    """

    _unpickled = False
    """If true, the next reset without a seed makes a new generator, and clears this."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _unpickled=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        snapshot = memo[id(self)] = object.__new__(type(self))
        vars(snapshot).update(deepcopy(vars(self), memo))
        return snapshot
