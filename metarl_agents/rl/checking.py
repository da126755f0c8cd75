"""The check that several envs play their tasks as the env that drew those does."""

import copy
import inspect
import pickle
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice, takewhile, zip_longest
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import RecordEpisodeStatistics

from metarl_agents import identity
from metarl_agents.rl import running, tasks
from metarl_agents.rl.game_lanes import GameLanes, Wanted, game_spaces, random_actions
from metarl_agents.rl.lanes import EnvLanes, Frame, Trial, rollout
from metarl_agents.rl.seeding import seeded
from metarl_agents.rl.spaces import Spaces
from metarl_envs.streams import generator

TRIALS = 3
_MOST_STEPS = 100
EPISODES = "episodes"

Record = dict[str, int]
"""Checksums of an episode, and of each of the env's attributes after it."""


class Reference:
    """What `env` does alone on three trials of random play, for other envs to match.

    Random play may never reach what a task changes, so they must also hold the same in the
    attributes that `set_task` changes, and in the lists and arrays that play does not. With
    `shared`, class attributes and the outer variables of `set_task` count as attributes. With
    `reseed`, all generators are seeded at each step, so that envs with noise of their own compare.
    """

    def __init__(
        self, env: Any, candidates: Sequence[Any], shared: bool = False, reseed: bool = False
    ) -> None:
        self._shared, self._reseed, self._statistics = shared, reseed, running.read(env)
        distinct, by_task = distinct_tasks(candidates, len(candidates)), set[str]()
        with _undisturbed([env]) as set_task:
            for number, task in enumerate(distinct):
                set_task(env, tasks.own_copy(task))
                if number == 0:
                    held = attributes(env, shared)
                elif by_task := differences(held, attributes(env, shared)):
                    distinct.insert(1, distinct.pop(number))
                    break
            tried = [(task,) for task in (*distinct, *candidates)] or [()]
            seeds = 0, int(len(distinct) < 2), 2  # the first two differ by task alone, if they can
            self._trials = [Trial(seed, tried[n % len(tried)]) for n, seed in enumerate(seeds)]
            # The first episode does work that is done once, such as Gymnasium's checks.
            order = [self._trials[0], *self._trials, self._trials[0]]
            _, *self._records, self.last = [self._play([env], [t], set_task)[0] for t in order]
        self.unrepeated = differences(self._records[0], self.last)
        """What was not the same when a trial was played again."""
        varying = {name for each in self._records for name in differences(each, self.last)}
        tables = {name for name, value in _named(env) if isinstance(value, list | np.ndarray)}
        self._compared = ({EPISODES} | by_task | (tables - varying)) - self.unrepeated
        shown = self._records[0][EPISODES] != self._records[1][EPISODES]
        self.traceless = len(distinct) > 1 and not (by_task or shown)
        """Whether nothing shows where a task is kept."""

    def fault(self, envs: Sequence[Any]) -> str:
        """How these envs, side by side, differ from the reference; empty if they do not."""
        records = []
        with _undisturbed(envs) as set_task:
            for first in range(0, TRIALS, len(envs)):
                records += self._play(envs, self._trials[first : first + len(envs)], set_task)
        unlike = set().union(*map(differences, self._records, records)) & self._compared
        return f"another env that is given its task differs in {in_words(unlike)}" if unlike else ""

    def replay(self, env: Any) -> Record:
        """The trial that gave `last`."""
        with _logs_kept(env):
            return self._play([env], self._trials[:1], tasks.set_task)[0]

    def _play(self, envs: Sequence[Any], trials: Sequence[Trial], set_task: Any) -> list[Record]:
        """All are given their tasks, and then take turns step by step."""
        episodes = (self._steps(*each, set_task) for each in zip(envs, trials, strict=False))
        shown = zip(*zip_longest(*episodes), strict=True)
        return [
            {
                EPISODES: Checksum([step for step in steps if step]).value,
                **attributes(env, self._shared),
            }
            for env, steps in zip(envs, shown, strict=False)
        ]

    def _steps(self, env: Any, trial: Trial, set_task: Any) -> Iterator[Any]:
        if self._statistics:
            running.write(env, self._statistics)
        steps = _random_play(env, trial, set_task)
        for number in range(_MOST_STEPS):
            rng = generator(trial.seed, "check", number) if self._reseed else None
            with nullcontext() if rng is None else seeded([env], rng, np_random=True):
                step = next(steps, None)
            if step is None:
                return
            yield step


def _random_play(env: Any, trial: Trial, set_task: Any) -> Iterator[tuple[Any, ...]]:
    """Yields once the env has its task, and then all that an episode shows."""
    for task in trial.task:
        set_task(env, tasks.own_copy(task))
    yield ()
    rng, start = np.random.default_rng(trial.seed), [Trial(trial.seed)]
    if hasattr(env, "possible_agents"):
        games = GameLanes([env], team := game_spaces(env), Wanted())
        step = games.reset(start)
        yield (step.observations,)
        while step.running.any():
            step = games.step(random_actions(list(team.values()), step, rng))
            yield step.observations, step.own_rewards
        return
    lanes, spaces = EnvLanes([env]), Spaces.of_actions(env.action_space)

    def act(frame: Frame) -> Any:
        if spaces is None:
            (batch := batch_space(env.action_space, 1)).seed(int(rng.integers(2**31)))
            return batch.sample()
        scores = rng.uniform(-1, 1, (1, spaces.output_size))
        if not spaces.choices:
            return spaces.decode(scores)
        scores += 0 if frame.masks is None else 2 * frame.masks
        picks = [part.argmax() for part in np.split(scores[0], np.cumsum(spaces.choices[:-1]))]
        return spaces.decode(np.array(picks if spaces.discrete else [picks]))

    frame = lanes.reset(start)
    yield (frame.observations,)
    yield from ((after.observations, after.rewards) for *_, after in rollout(lanes, frame, act))


@contextmanager
def _undisturbed(envs: Sequence[Any]) -> Iterator[Any]:
    """Yields a `set_task`. The first env gets its task back, and all their statistics and logs."""
    with ExitStack() as stack:
        stack.enter_context(seeded([], generator(0, "check")))
        stack.enter_context(identity.in_play(running.layers(envs[0])))
        for env in envs:
            stack.enter_context(running.kept(env))
            stack.enter_context(_logs_kept(env))
        yield stack.enter_context(tasks.borrowed(envs[0]))


@contextmanager
def _logs_kept(env: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for log in (layer.__dict__ for layer in logs(env)):
            stack.callback(log.update, dict(log))
            log.update({name: copy.copy(each) for name, each in log.items() if type(each) is deque})
        yield


def logs(env: Any) -> list[Any]:
    """The layers that only keep a record of past episodes."""
    return [layer for layer in running.layers(env) if isinstance(layer, RecordEpisodeStatistics)]


def distinct_tasks(candidates: Sequence[Any], most: int) -> list[Any]:
    distinct: dict[int, Any] = {}
    for task in takewhile(lambda _: len(distinct) < most, candidates):
        distinct[Checksum(task).value] = task
    return list(distinct.values())


def _named(env: Any) -> Iterator[tuple[str, Any]]:
    for depth, layer in enumerate(running.layers(env)):
        if not isinstance(layer, RecordEpisodeStatistics):
            yield from ((f"{depth}.{name}", value) for name, value in vars(layer).items())


def attributes(env: Any, shared: bool = False) -> Record:
    """A checksum of each attribute of the env and its wrappers."""
    layers, named = list(running.layers(env)), dict(_named(env))
    for depth, layer in enumerate(layers if shared else ()):
        held = identity.attributes(layer)
        for method in (getattr(layer, name, None) for name in tasks.SETTERS):
            held = outer_variables(method) | held
        named |= {f"shared {depth}.{k}": v for k, v in held.items() if k not in vars(layer)}
    return {name: Checksum(value, layers).value for name, value in named.items()}


def outer_variables(function: Any) -> dict[str, Any]:
    """The globals and the variables of enclosing functions that a function names."""
    with suppress(TypeError, ValueError):  # it is not a function, or one is not assigned yet
        scopes = inspect.getclosurevars(function)
        return {**scopes.globals, **scopes.nonlocals}
    return {}


def differences(one: Record, other: Record) -> set[str]:
    return {name for name, _ in one.items() ^ other.items()}


def in_words(names: set[str]) -> str:
    held = sorted({f"`{name.partition('.')[2]}`" for name in names - {EPISODES}})
    parts = ["its episodes"] * (EPISODES in names) + [", ".join(islice(held, 5))] * bool(held)
    return " and in ".join(parts)


class Checksum:
    """Of a value's pickle, without code and without the objects `skipped`; 0 if it has none."""

    def __init__(self, value: Any, skipped: Sequence[Any] = ()) -> None:
        # A fast pickle does not show which equal parts are one object, but fails on a cycle.
        for fast in (True, False):
            self.value = self.size = 0
            pickler = _Pickler(self, protocol=4)
            pickler.fast, pickler.skipped = fast, {*map(id, skipped)}
            with suppress(Exception):
                pickler.dump(sorted(map(repr, value)) if isinstance(value, set) else value)
                return
        self.value = 0

    def write(self, data: bytes) -> None:
        self.value, self.size = zlib.crc32(data, self.value), self.size + len(data)


class _Pickler(pickle.Pickler):
    skipped: set[int]

    def reducer_override(self, value: Any) -> Any:
        if value is str:
            return NotImplemented
        code = isinstance(value, type | FunctionType | MethodType | ModuleType)
        # MuJoCo's data holds timings, and its reset clears the rest.
        if code or id(value) in self.skipped or type(value).__name__ == "MjData":
            return str, (getattr(value, "__name__", ""),)
        if isinstance(value, Space):  # its generator is made when it is first used
            return str, (repr(value),)
        if hasattr(type(value), "detach") and hasattr(value, "numpy"):  # a tensor's has its address
            value = value.numpy(force=True)
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return str, (value.shape, value.tobytes())
        return NotImplemented
