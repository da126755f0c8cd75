"""Errors that say which agent went wrong, where in the suite, and where in the user's own code."""

from collections.abc import Iterator
from contextlib import contextmanager

from metarl_agents.importing import cause_of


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
