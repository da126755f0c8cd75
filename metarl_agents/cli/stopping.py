"""How a long command ends on Ctrl-C and SIGTERM."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class _Terminated(BaseException):
    """Not a `SystemExit`, which would pass for the failure of one agent or job."""


@contextmanager
def stoppable(resumes: bool) -> Iterator[None]:
    """Unwind on SIGTERM as on Ctrl-C, so that workers end and the terminal gets its cursor back."""
    advice = ["the same command resumes"] if resumes else []

    def terminate(number: int, frame: object) -> None:
        raise _Terminated

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        try:
            yield
        except KeyboardInterrupt:
            raise KeyboardInterrupt(*advice) from None
        except _Terminated:
            print("; ".join(["metarl: terminated", *advice]), file=sys.stderr)
            raise SystemExit(128 + signal.SIGTERM) from None
