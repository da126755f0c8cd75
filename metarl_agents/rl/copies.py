"""Copies of an env object, which stand in for it while they behave as it does."""

import copy
import pickle
from collections import deque
from collections.abc import Sequence
from functools import partial
from types import FunctionType
from typing import Any

from gymnasium.utils import EzPickle

from metarl_agents.rl import checking, running
from metarl_agents.rl.checking import TRIALS, Checksum, Reference, differences, in_words
from metarl_agents.rl.pool import LocalEnvs

_MOST_BYTES = 2**29  # in all the copies together


class Copies:
    """They are renewed when the env changes, and given up if one keeps anything from its play."""

    workers = ()

    def __init__(self, env: Any) -> None:
        self._env, self.local, self.most = env, LocalEnvs(partial(copy_of, env)), 0
        self._copied: tuple[int, checking.Record] | None = None

    def fault(self, count: int, candidates: Sequence[Any]) -> str:
        """Why copies cannot play these tasks; empty if they can."""
        env = self._env
        if running.read(env) or getattr(env, "render_mode", None) == "human":
            return "it keeps running statistics" if running.read(env) else "it renders to a window"
        tested = len(checking.distinct_tasks(candidates, 2))
        try:
            current = self._copied is not None and self._copied[1] == checking.attributes(env)
            if current and self._copied is not None and tested <= self._copied[0]:
                return self._kept_from_play()
            fault = self._check(candidates)
        except Exception as error:
            return f"copying and playing it raised {type(error).__name__}: {error}"
        self._copied = tested, checking.attributes(env)
        return fault

    def close(self) -> None:
        """Copies may share what closing one would end, so they are only dropped."""
        self.local, self._copied = LocalEnvs(partial(copy_of, self._env)), None

    def _check(self, candidates: Sequence[Any]) -> str:
        self.close()
        layers = list(running.layers(self._env))
        held = [value for layer in layers for value in vars(layer).values()]
        for function in (value for value in held if isinstance(value, FunctionType)):
            used = checking.outer_variables(function).values()
            if {*map(id, layers)} & {id(getattr(each, "__self__", each)) for each in used}:
                return f"its function {function.__name__} refers to the env itself, not to a copy"
        self.most = _MOST_BYTES // (1 + sum(Checksum(value, layers).size for value in held))
        if self.most < TRIALS:
            return "it is too large to copy"
        # A copy goes first, so that an env which counts its episodes is not disturbed.
        self._reference = reference = Reference(copy_of(self._env), candidates)
        if reference.unrepeated:
            return f"playing a seed and task again, it differs in {in_words(reference.unrepeated)}"
        if reference.traceless:
            return "a task changes none of its attributes, so its copies may all share one"
        return reference.fault(self.local.take(TRIALS)) or reference.fault([self._env])

    def _kept_from_play(self) -> str:
        reference = self._reference
        if (used := reference.replay(self.local.take(1)[0])) != reference.last:
            # What all envs read, such as a global, may have changed instead.
            fresh = copy_of(self._env)
            _, reference.last = reference.replay(fresh), reference.replay(fresh)
        kept = differences(used, reference.last)
        return f"a copy has kept something from its episodes, in {in_words(kept)}" if kept else ""


def rebuilt_layers(env: Any) -> list[Any]:
    """The layers that a copy or a pickle would make anew from their constructor's arguments."""
    return [layer for layer in running.layers(env) if isinstance(layer, EzPickle)]


def copy_of(env: Any) -> Any:
    """A deep copy that adds to the env's own log of episodes.

    `EzPickle` layers keep their attributes. One that cannot be copied, such as a font, comes from
    the constructor.
    """
    special = rebuilt_layers(env)
    memo: dict[int, Any] = {id(layer): object.__new__(type(layer)) for layer in special}
    memo |= {id(q): q for log in checking.logs(env) for q in vars(log).values() if type(q) is deque}
    memo[id(memo)] = []  # deepcopy's list of what it keeps alive
    for layer in special:
        attributes, rebuilt = vars(memo[id(layer)]), None
        for name, value in vars(layer).items():
            known = len(memo)
            try:
                attributes[name] = copy.deepcopy(value, memo)
            except (TypeError, pickle.PicklingError):
                while len(memo) > known:  # half-made objects
                    memo.popitem()
                rebuilt = copy.deepcopy(layer) if rebuilt is None else rebuilt
                attributes[name] = vars(rebuilt)[name]
    return copy.deepcopy(env, memo)
