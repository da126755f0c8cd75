"""A distribution held to the protocol, so that its author hears of a slip at once and by name."""

import copy
import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from metarl_envs.checks import fits, takes_keyword, whole
from metarl_envs.families.protocol import REQUIRED, Distribution, Dynamics, ask
from metarl_envs.families.reading import read_tasks
from metarl_envs.families.stepping import Batched
from metarl_envs.limits import MAX_HORIZON
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Tasks

_ARRAY_SPACES = (Box, Discrete, MultiBinary, MultiDiscrete)
_takes_split = lru_cache(maxsize=64)(partial(takes_keyword, name="split"))
_LANES, _STEPS = 7, 3  # an odd size, so that a misplaced axis seldom has it too


def checked_dynamics(distribution: Distribution) -> Dynamics:
    """Its dynamics, if they have what the envs need."""
    dynamics = distribution.dynamics()
    name = type(dynamics).__name__
    if missing := [member for member in REQUIRED if not hasattr(dynamics, member)]:
        raise TypeError(f"dynamics need {', '.join(REQUIRED)}; {name} lacks {', '.join(missing)}")
    for member in ("start", "step", "observe"):
        if not callable(given := getattr(dynamics, member)):
            raise TypeError(f"{name}.{member} must be a method, got {given!r}")
    for member in ("observation_space", "action_space"):
        if not isinstance(given := getattr(dynamics, member), _ARRAY_SPACES):
            kinds = ", ".join(kind.__name__ for kind in _ARRAY_SPACES)
            raise TypeError(f"{name}.{member} must be one of {kinds}, got {given!r}")
    whole(f"{name}.horizon", dynamics.horizon, 1, MAX_HORIZON)
    fits("one task of these sizes", task_entries(dynamics))
    return dynamics


def task_entries(dynamics: Dynamics) -> int:
    """How many numbers a task holds."""
    return sum(map(math.prod, dynamics.task_shapes.values()))


def checked_sample(
    distribution: Any, dynamics: Dynamics, rng: np.random.Generator, count: int, split: str
) -> Tasks:
    """`count` tasks of a split, which `dynamics` can play."""
    told = {"split": split} if _takes_split(type(distribution).sample) else {}
    tasks = read_tasks(dynamics, distribution.sample(rng, count, **told))
    if len(tasks) != count:
        name = type(distribution).__name__
        raise ValueError(f"{name} was asked for {count} tasks but gave {len(tasks)}")
    return tasks


def try_out(distribution: Distribution) -> None:
    """Play a few steps on a task, and refuse whatever comes back in the wrong shape."""
    dynamics, rng = checked_dynamics(distribution), generator(0, "try-out")
    name, seen_in = type(dynamics).__name__, dynamics.observation_space

    def require(what: str, value: Any, *shapes: tuple[int, ...]) -> None:
        if np.shape(value) not in shapes:
            raise ValueError(
                f"for {_LANES} lanes, {name}.{what} of shape {shapes[0]}, got {np.shape(value)}"
            )

    def look(state: Any) -> None:
        seen = dynamics.observe(state)
        require("observe must give observations", seen, (_LANES, *(seen_in.shape or ())))
        for row in np.asarray(seen, seen_in.dtype):
            if row not in seen_in:
                raise ValueError(f"{name}.observe gave {row}, which is outside {seen_in}")

    rules, task = Batched(dynamics), np.zeros(_LANES, np.intp)
    tables = rules.tables(checked_sample(distribution, dynamics, rng, 1, "train"))
    state = rules.start(tables, task, rng)
    require("start must give states", state, (_LANES, *state.shape[1:]))
    look(state)
    space = copy.deepcopy(dynamics.action_space)
    space.seed(0)
    kind = np.float64 if isinstance(space, Box) else np.int64
    for _ in range(min(_STEPS, dynamics.horizon)):
        actions = np.array([space.sample() for _ in range(_LANES)], kind)
        noise = ask(dynamics, "draw", rng, (_LANES,)) or rng
        outcome, shape = dynamics.step(tables, task, state, actions, noise), state.shape
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise TypeError(f"{name}.step must give (states, rewards, ended), got {outcome!r}")
        state, rewards, ended = outcome
        require("step must give states", state, shape)
        require("step must give rewards", rewards, (_LANES,), ())
        require("step must give `ended`", ended, (_LANES,), ())
        if not np.isfinite(rewards).all():
            raise ValueError(f"{name}.step must give finite rewards, got {rewards}")
        look(state)
        if np.any(ended):
            break
    ask(dynamics, "close")
