"""The one way that work is timed, for this project and for its peers."""

import time
from collections.abc import Callable

Work = Callable[[], int]
"""Does some work, and returns how many units it did."""


def rate(work: Work, windows: int = 15, seconds: float = 0.08) -> float:
    """Units a second in the best of several windows, after one call to warm up or compile."""
    work()
    best, deadline = 0.0, time.perf_counter() + 3
    for _ in range(windows):
        units, start = 0, time.perf_counter()
        while (now := time.perf_counter()) - start < seconds:
            units += work()
        best = max(best, units / (now - start))
        if now > deadline:  # long calls are steady enough
            break
    return best
