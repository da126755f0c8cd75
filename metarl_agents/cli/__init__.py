"""The `metarl` command: the table of commands, and errors as one line.

Only the module of the command that is run gets imported, which keeps `--help` instant.
"""

import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name
from typing import NamedTuple


class Command(NamedTuple):
    """A function in `metarl_agents.cli`. Its parameters become the flags, unless it is `raw`."""

    function: str
    summary: str
    raw: bool = False
    """The function takes the list of arguments, because its flags depend on the algorithm."""


COMMANDS = {
    "list": Command("listing:show", "the envs, suites and agents"),
    "train": Command("train:train", "train an algorithm; the same command resumes", raw=True),
    "sweep": Command("sweep:sweep", "train seeds x settings, locally or on Dask", raw=True),
    "bench": Command("bench:bench", "score agents on a suite"),
    "report": Command("report:report", "one HTML page from results and runs"),
    "watch": Command("watch:watch", "a GIF of a trial, or of a team's game"),
    "protocol": Command("protocol:protocol", "what a team's messages are worth, say and cause"),
}

_BAD_INPUT = (ValueError, TypeError, OSError, ImportError, FloatingPointError, MemoryError)


def _usage() -> str:
    rows = [f"  {name:<10}{command.summary}" for name, command in COMMANDS.items()]
    ending = "`metarl COMMAND --help` lists a command's flags; `metarl --version` the version."
    return "\n".join(["usage: metarl COMMAND ...", "", *rows, "", ending])


def _dispatch(arguments: list[str]) -> int | None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage())
        return 0
    if arguments[0] == "--version":
        from importlib.metadata import version

        print("metarl-suite", version("metarl-suite"))
        return 0
    from inspect import signature

    from metarl_envs.checks import one_of

    name, *rest = arguments
    command = COMMANDS[one_of("command", name, COMMANDS)]
    function = resolve_name(f"{__name__}.{command.function}")
    if command.raw:
        function = partial(function, rest)
    elif rest or signature(function).parameters:  # tyro takes a while to load
        from metarl_agents.cli.flags import parse_call

        function = parse_call(function, name, rest)
    status: int | None = function()
    return status


def _in_words(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    text = " ".join(line.strip() for line in str(error).splitlines())
    if text and isinstance(error, _BAD_INPUT):
        return text
    return f"{type(error).__name__}: {text} (METARL_TRACEBACK=1 shows where)"  # such as an env's


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that lacks a letter shows its code
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        print(end="", flush=True)  # unlike sys.stdout.flush, this allows a closed stream
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"metarl: interrupted{f'; {interrupt}' if interrupt.args else ''}", file=sys.stderr)
        return 128 + signal.SIGINT
    except Exception as error:
        if os.environ.get("METARL_TRACEBACK"):
            raise
        print(f"metarl: error: {_in_words(error)}", file=sys.stderr)
        return 1
    except SystemExit as stop:  # --help and SIGTERM
        if not isinstance(stop.code, int | None):
            raise
        return stop.code or 0
    return status or 0
