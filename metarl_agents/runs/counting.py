"""Counting the env steps of an algorithm that plays its env by itself.

A counting wrapper would hide the env's attributes, and miss its copies and `env.unwrapped`. So for
as long as the algorithm runs, `step` is watched on the env's classes.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any


def _itself(thing: Any) -> Any:
    return thing


@dataclass
class Tally:
    steps: int = 0
    inside: bool = False
    """Whether a step is under way, so that the layers under a wrapper do not count again."""


_tally: ContextVar[Tally | None] = ContextVar("tally", default=None)


class _Watched:
    """Stands in a class for its method `step`."""

    def __init__(self, step: FunctionType) -> None:
        self.__wrapped__, self.__name__ = step, "step"

    def __get__(self, env: Any, owner: Any = None) -> Any:
        return self if env is None else MethodType(self, env)

    def __call__(self, env: Any, *args: Any, **kwargs: Any) -> Any:
        tally = _tally.get()
        if tally is None or tally.inside:
            return self.__wrapped__(env, *args, **kwargs)
        # The env layer counts for itself, and leaves out its checks and its idle lanes.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("metarl_agents.rl."):
            tally.steps += getattr(env, "num_envs", 1)
        tally.inside = True
        try:
            return self.__wrapped__(env, *args, **kwargs)
        finally:
            tally.inside = False

    def __reduce__(self) -> tuple[Any, ...]:  # a class that is sent to a worker goes unwatched
        return _itself, (self.__wrapped__,)


@contextmanager
def counting_steps(classes: Iterable[type]) -> Iterator[Tally]:
    """Count this thread's calls of `step` on any instance of `classes`, a lane each."""
    owners = set(classes)
    tally = Tally()
    with ExitStack() as stack:
        for owner in owners:
            if isinstance(step := getattr(owner, "step", None), FunctionType):
                undo = (
                    (setattr, owner, "step", step)
                    if "step" in vars(owner)
                    else (delattr, owner, "step")
                )
                setattr(owner, "step", _Watched(step))  # noqa: B010
                stack.callback(*undo)
        stack.callback(_tally.reset, _tally.set(tally))
        yield tally
