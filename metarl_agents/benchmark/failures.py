"""Errors that say which agent went wrong, where in the suite, and where in the user's own code."""

import importlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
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


class BrokenRule(Exception):
    """The agent did what a suite does not allow. Its message completes "the agent ..."."""


class EnvError(ValueError):
    """A suite's own env failed, through no fault of the agent's."""


@contextmanager
def env_at_fault() -> Iterator[None]:
    """What is raised inside comes from the user's env."""
    try:
        yield
    except EnvError:
        raise
    except Exception as error:
        raise EnvError(f"the env raised {cause_of(error)}") from error


def blame(name: str, place: str, error: BaseException) -> ValueError:
    """One line for an error caught while the agent was playing."""
    if isinstance(error, EnvError):
        return EnvError(f"{place}: {error}")
    deed = str(error) if isinstance(error, BrokenRule) else f"raised {cause_of(error)}"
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
