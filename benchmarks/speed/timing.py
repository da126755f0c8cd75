"""The one way that work is timed, for this project and for its peers."""

import resource
import time
from collections.abc import Callable

Work = Callable[[], int]
"""Does some work, and returns how many units it did."""


def cpu_seconds() -> float:
    """Of this process and of those that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def rate(work: Work, windows: int = 10, seconds: float = 0.06) -> float:
    """Units a CPU second in the best of several windows, after one call to warm up or compile."""
    work()
    best, deadline = 0.0, cpu_seconds() + 2
    for _ in range(windows):
        units, start = 0, cpu_seconds()
        while (now := cpu_seconds()) - start < seconds:
            units += work()
        best = max(best, units / (now - start))
        if now > deadline:  # long calls are steady enough
            break
    return best
