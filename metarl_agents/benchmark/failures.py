"""Errors that say which agent went wrong, where in the suite, and where in its own code."""

import importlib
import traceback
from pathlib import Path

_CALLERS = [
    Path(__file__).parent,
    Path(__file__).parents[1] / "cli",
    *map(Path, importlib.__path__),
]


class AgentError(ValueError):
    """An agent raised an exception, chose an illegal action or overran its budget."""


class Foul(Exception):
    """The harness refused what an agent did. Its message completes "the agent ..."."""


def blame(name: str, place: str, error: BaseException) -> AgentError:
    """One line for an error caught while the agent was playing."""
    deed = str(error) if isinstance(error, Foul) else f"raised {cause_of(error)}"
    return AgentError(f"agent {name!r}, {place}: {deed}")


def cause_of(error: BaseException) -> str:
    """The error, and the deepest line in the user's own file rather than in a library it called."""
    cause = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent not in _CALLERS and not frame.filename.startswith("<frozen")
    ]
    if not frames:
        return cause
    line = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{cause} ({Path(line.filename).name}, line {line.lineno}, in {line.name})"
