"""Playing a fixed script on an env to learn its `Behaviour`, and leaving the env as it was."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_agents.rl import running, tasks
from metarl_agents.rl.contents import Contents, copy_of
from metarl_agents.rl.copies import random_player
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.lanes import Frame, Trial
from metarl_agents.runs.behaviour import BARE, Behaviour, envelope
from metarl_agents.runs.constants import wrapper_constants
from metarl_agents.runs.generators import GlobalGenerators
from metarl_agents.runs.modules import digest
from metarl_envs.streams import generator, reseeded

_TASKS = 7  # a prime, so that an env which deals its tasks in turn varies between repeats
_STEPS = 18  # on each task; too few for a simulator to magnify rounding errors much
_REPEATS, _NOISY_REPEATS = 3, 16
_LONGEST_EPISODE = 1_000
_MOST_COLUMNS = 4_096
_OFTEN = 8
_PARTS = ("observations", "actions", "rewards")
_STILL_STATISTICS = {"mean": 0.5, "var": 4.0, "count": 1e18}
_EVERY_ENVS = ("builtins", "typing", "abc", "gymnasium.core", "gymnasium.utils", "pettingzoo.utils")


def _numbers(value: Any) -> NDArray[np.float64]:
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value, key=str))
    if isinstance(value, tuple):
        return np.concatenate([np.zeros(0), *map(_numbers, value)])
    if isinstance(value, str):
        value = list(value.encode())
    return np.ravel(np.fmin(np.fmax(np.array(value, np.float64), -1e30), 1e30))  # NaN too


def _same(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    """Up to the rounding of float32."""
    equal = one.tobytes() == other.tobytes()
    return equal or (one.shape == other.shape and np.allclose(one, other, 1e-6, 1e-12))


@cache
def _weights(size: int) -> NDArray[np.float64]:
    """Two fixed, unlike ways to sum up any numbers."""
    angles = np.outer(np.arange(1.0, size + 1) ** 2, (1.0, 2**0.5))
    weights: NDArray[np.float64] = np.sin(angles) + np.array([2.0, 0.0])
    return weights


@contextmanager
def _overheard(env: Any) -> Iterator[dict[str, Any]]:
    """The latest observations, actions and rewards that passed through one layer of an env."""
    heard: dict[str, Any] = {}
    step, reset = env.step, env.reset

    def stepping(action: Any) -> Any:
        heard["actions"] = _numbers(action)
        result = step(action)
        heard.update(observations=_numbers(result[0]), rewards=_numbers(result[1]))
        return result

    def resetting(*args: Any, **kwargs: Any) -> Any:
        result = reset(*args, **kwargs)
        heard["observations"] = _numbers(result[0])
        return result

    with ExitStack() as stack:
        for name, own in (("step", stepping), ("reset", resetting)):
            if name in vars(env):
                stack.callback(vars(env).__setitem__, name, vars(env)[name])
            else:
                stack.callback(vars(env).pop, name)
            vars(env)[name] = own
        yield heard


@contextmanager
def _repeatable(env: Any) -> Iterator[None]:
    """With every generator that the env can reach seeded, and its running statistics held still."""
    with ExitStack() as stack:
        stack.enter_context(GlobalGenerators(0).in_use())
        stack.enter_context(running.kept(env))
        still = {
            key: np.full_like(value, _STILL_STATISTICS.get(key.rpartition(".")[2], 0))
            for key, value in running.read(env).items()
        }
        running.write(env, still)
        for layer in running.layers(env):  # `reset(seed=...)` replaces these
            own = {k: v for k, v in vars(layer).items() if k.startswith("_np_random")}
            stack.callback(vars(layer).update, own)
        for found in Contents(env).objects.values():
            of_numpy = isinstance(found, np.random.Generator | np.random.RandomState)
            if of_numpy or type(found) is random.Random:
                stack.enter_context(reseeded(found, 0))
        yield


class _Script:
    """Fixed tasks, seeds and random legal actions, played on one env."""

    def __init__(self, env: Any) -> None:
        self.env = env
        api = ParallelEnv if isinstance(env, ParallelEnv) else gym.Env
        self.bare = [layer for layer in running.layers(env) if isinstance(layer, api)][-1]
        self.constants = wrapper_constants(env)
        self.rewritten: set[str] = set()
        self.inputs: list[NDArray[np.float32]] = []

    @contextmanager
    def _started(self) -> Iterator[tuple[list[tuple[Any, ...]], Any, Callable[[Frame], Any]]]:
        env = self.env
        with ExitStack() as stack:
            stack.enter_context(_repeatable(env))
            drawn: list[tuple[Any, ...]] = [()] * _TASKS
            set_task = None
            if tasks.has_tasks(env):
                set_task = stack.enter_context(tasks.borrowed(env))
                sampled = tasks.sample_tasks(env, _TASKS, generator(0, "probe", "tasks"), "train")
                drawn = [(task,) for task in sampled]
            lanes, choose = random_player([env], set_task)
            rng = generator(0, "probe", "actions")
            yield drawn, lanes, lambda frame: np.array([choose(frame, 0, rng)])

    def play(self) -> dict[str, NDArray[np.float64]]:
        """Each trace (steps, columns)."""
        rows: dict[str, list[Any]] = {}
        self.inputs = []
        with self._started() as (drawn, lanes, choose), ExitStack() as stack:
            bare = stack.enter_context(_overheard(self.bare))
            outer = bare if self.bare is self.env else stack.enter_context(_overheard(self.env))
            frame: Any = None
            for step in range(_TASKS * _STEPS):
                if not step % _STEPS or not frame.playing.any():
                    frame = lanes.reset([Trial(step, drawn[step // _STEPS])])
                self.inputs.append(frame.observations[frame.playing])
                before = outer["observations"], bare["observations"]
                frame = lanes.step(choose(frame))
                # Observations as they were acted on: a last one is seen by no one.
                pairs = {part: (outer[part], bare[part]) for part in _PARTS}
                for part, pair in (pairs | {"observations": before}).items():
                    if part not in self.rewritten and not _same(*pair):
                        self.rewritten.add(part)
                    for name, numbers in zip((part, BARE + part), pair, strict=True):
                        rows.setdefault(name, []).append(numbers @ _weights(len(numbers)))
                rows.setdefault("endings", []).append([float(frame.ends[0])])
                if not (step + 1) % _STEPS:
                    now = wrapper_constants(self.env)
                    self.constants = {k: v for k, v in self.constants.items() if now.get(k) == v}
        return {name: np.array(rows[name]) for name in rows if name != "actions"}  # the script's

    def horizon(self) -> int | None:
        """The length of the episodes, if two are equally long: so it is no matter of rounding."""
        lengths = set()
        with self._started() as (drawn, lanes, choose):
            for seed, task in enumerate(drawn[:2]):
                frame, steps = lanes.reset([Trial(seed, task)]), 0
                while frame.playing.any() and steps < _LONGEST_EPISODE:
                    frame, steps = lanes.step(choose(frame)), steps + 1
                lengths.add(steps)
        return lengths.pop() if len(lengths) == 1 else None


def _kind_of(column: NDArray[np.float32]) -> str:
    """Only where it was seen often: another prior may light a pixel that this one hardly does."""
    between = {*column.tolist()} - {0, 1}
    if len(between) >= _OFTEN:
        return "r"
    return "b" if not between and _OFTEN <= column.sum() <= len(column) - _OFTEN else "-"


def _rules(bare: Any) -> dict[str, str]:
    channel = getattr(bare, "channel", None)
    layout = [getattr(channel, name, None) for name in ("num_messages", "hears", "turn")]
    kinds = [getattr(bare, "dynamics", None), getattr(bare, "rules", None), *running.layers(bare)]
    names = [type(kind).__name__ for kind in kinds if kind is not bare]
    return {"rules": digest(names), "channel": digest(layout)}


def _behaviour(env: Any) -> Behaviour:
    script = _Script(env)
    plays = [script.play() for _ in range(_REPEATS)]
    exact = all(np.array_equal(play[name], plays[0][name]) for play in plays for name in play)
    if not exact:
        plays += [script.play() for _ in range(_NOISY_REPEATS - _REPEATS)]
    elif not plays[0]["endings"].any() and (horizon := script.horizon()):
        script.constants[f"the length of an episode, up to {_LONGEST_EPISODE},"] = horizon
    names = [n for n in plays[0] if n.removeprefix(BARE) in script.rewritten or BARE not in n]
    traces = {name: envelope(np.stack([play[name] for play in plays])) for name in names}
    inputs = np.unique(np.concatenate(script.inputs), axis=0)
    classes = type(env.unwrapped).__mro__
    return Behaviour(
        traces={name: trace for name, trace in traces.items() if trace is not None},
        constants=script.constants,
        rewritten=sorted(script.rewritten),
        columns="".join(map(_kind_of, inputs.T[:_MOST_COLUMNS])),
        one_hot=bool(np.isin(inputs, (0, 1)).all() and (inputs.sum(1) == 1).all()),
        classes=[cls.__name__ for cls in classes if not cls.__module__.startswith(_EVERY_ENVS)],
        **_rules(script.bare),
    )


def probe(source: EnvSource) -> Behaviour | None:
    """None if the env cannot be played so; training on it will then say why, if it matters.

    A copy is played where there is one, and else a new env of the function, or the env itself.
    """
    env = source.env
    with suppress(Exception):
        twin = copy_of(env)
        reached = Contents(twin).objects
        if not any(id(layer) in reached for layer in running.layers(env)):
            return _behaviour(twin)
    with suppress(Exception), ExitStack() as stack:
        return _behaviour(stack.enter_context(closing(source.make())) if source.make else env)
    return None
