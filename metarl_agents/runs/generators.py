"""The global random generators of Python, NumPy and torch, lent to one run at a time.

Our algorithms never use them. A user's algorithm, network or env may, and can then be repeated and
resumed only if the run has their state to itself.
"""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_ONE_RUN_AT_A_TIME = threading.RLock()


def _torch() -> list[Any]:
    """If it is loaded: nothing can have used its generator otherwise."""
    return [sys.modules["torch"]] if "torch" in sys.modules else []


def _read() -> dict[str, Any]:
    version, words, gaussian = random.getstate()
    state = {
        "python": [version, np.array(words, np.uint32), gaussian],
        "numpy": np.random.get_state(legacy=False),  # noqa: NPY002
    }
    for torch in _torch():
        state["torch"] = torch.get_rng_state()
    return state


def _write(state: dict[str, Any]) -> None:
    version, words, gaussian = state["python"]
    random.setstate((version, tuple(words.tolist()), gaussian))
    np.random.set_state(state["numpy"])  # noqa: NPY002
    for torch in _torch() if "torch" in state else ():
        torch.set_rng_state(state["torch"])


class GlobalGenerators:
    """The generators of a process that seeded them with `seed`, and does nothing else."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.state: dict[str, Any] | None = None

    @contextmanager
    def in_use(self, advance: bool = True) -> Iterator[None]:
        """Put this state in the place of the caller's. `advance` keeps what was drawn drawn."""
        with _ONE_RUN_AT_A_TIME:
            callers = _read()
            try:
                if self.state is None:
                    random.seed(self._seed)
                    np.random.seed(self._seed % 2**32)  # noqa: NPY002
                    for torch in _torch():
                        torch.default_generator.manual_seed(self._seed % 2**63)
                else:
                    _write(self.state)
                yield
                if advance:
                    self.state = _read()
            finally:
                _write(callers)
