"""Spare loops over large arrays the cost of faulting their memory in again on every pass."""

import functools

import numpy as np


@functools.cache  # the effect lasts for the life of the process
def keep_freed_memory() -> None:
    """Have glibc keep up to 60 MB of freed memory for reuse. Elsewhere this does nothing.

    It returns freed memory to the system once that exceeds twice the largest block freed so far,
    counting blocks of up to 32 MB. This block is never touched, so it costs no memory.
    """
    np.empty(30 * 2**20, np.uint8)
