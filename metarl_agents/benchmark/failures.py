"""Errors that say which agent went wrong, where in the suite, and where in its own code."""

import traceback
from pathlib import Path


class AgentError(ValueError):
    """An agent raised an exception, chose an illegal action or overran its budget."""


class Foul(Exception):
    """The harness refused what an agent did. Its message completes "the agent ..."."""


def blame(name: str, place: str, error: Exception) -> AgentError:
    """Describe `error`, caught in the function that called the agent, in one line."""
    if isinstance(error, Foul):
        return AgentError(f"agent {name!r}, {place}: {error}")
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    if own:  # the deepest line of the agent's file, not of a library that it called
        line = [frame for frame in own if frame.filename == own[0].filename][-1]
        cause += f" ({Path(line.filename).name}, line {line.lineno}, in {line.name})"
    return AgentError(f"agent {name!r}, {place}: raised {cause}")
