"""Errors that say which agent went wrong, where in the suite, and where in the user's own code."""

import importlib
import traceback
from pathlib import Path

import gymnasium

import metarl_agents
import metarl_envs

_CALLERS = tuple(
    package.__path__[0] for package in (metarl_agents, metarl_envs, gymnasium, importlib)
)
"""Packages that may stand between the harness and the user's code."""


class AgentError(ValueError):
    """An agent raised an exception, chose an illegal action or overran its budget."""


class Foul(Exception):
    """The harness refused what an agent did. Its message completes "the agent ..."."""


def blame(name: str, place: str, error: BaseException) -> AgentError:
    """One line for an error caught while the agent was playing."""
    deed = str(error) if isinstance(error, Foul) else f"raised {cause_of(error)}"
    return AgentError(f"agent {name!r}, {place}: {' '.join(deed.split())}")


def cause_of(error: BaseException) -> str:
    """The error, and the deepest line in the user's own file rather than in a library it called."""
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<frozen")
        and not any(map(Path(frame.filename).is_relative_to, _CALLERS))
    ]
    if not frames:
        return cause
    line = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{cause} ({Path(line.filename).name}, line {line.lineno}, in {line.name})"
