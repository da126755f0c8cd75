"""Where torch runs: on how many threads, and on which device."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from metarl_envs.checks import whole


@contextmanager
def torch_threads(count: int = 1) -> Iterator[None]:
    """Run torch on `count` threads, with the CPU as its default device; then as the caller had it.

    These networks are so small that waking a second thread costs more than it saves, and one
    thread adds numbers in the same order whatever the number of cores.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(whole("threads", count, 1, 1024))
    try:  # the override of the device slows every call, so it is there only if needed
        with nullcontext() if torch.empty(0).is_cpu else torch.device("cpu"):
            yield
    finally:
        torch.set_num_threads(before)


def check_device(device: str, name_only: bool = False) -> None:
    try:
        named = torch.device(device)
        if not name_only:
            torch.zeros(1, device=named).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch's, by backend
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {device!r} cannot be used ({reason}); try 'cpu'") from error
