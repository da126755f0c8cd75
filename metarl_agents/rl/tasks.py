"""The task methods of any Gymnasium env: `sample_tasks`, and `set_task` or `reset_task`."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from metarl_agents.rl.running import layers
from metarl_agents.rl.seeding import seeded
from metarl_envs.checks import takes_keyword
from metarl_envs.tasks.records import Tasks
from metarl_envs.wrappers.resample import refuse_resampling

SETTERS = ("set_task", "reset_task")


def _method(env: Any, *names: str) -> Any:
    """The outermost one, since wrappers do not forward attributes."""
    found = (getattr(layer, name, None) for layer in layers(env) for name in names)
    return next(filter(callable, found), None)


def mask_method(env: Any) -> Callable[[], Any] | None:
    """`action_masks`, as sb3-contrib's envs and its `ActionMasker` have it."""
    return _method(env, "action_masks")  # type: ignore[no-any-return]


def has_tasks(env: Any) -> bool:
    """Whether it has any task method. An env that has some but not all is an error."""
    return bool(_method(env, "sample_tasks", *SETTERS))


def check_has_tasks(env: Any) -> None:
    wanted = {"sample_tasks": _method(env, "sample_tasks"), "set_task": _method(env, *SETTERS)}
    if missing := [name for name, method in wanted.items() if not method]:
        raise TypeError(
            "a meta-learner needs an env with sample_tasks(count) and set_task(task); "
            f"{env} has no {' and no '.join(missing)}"
        )


def check_keeps_task(env: Any) -> None:
    """Refuse a single or vector env that would play each episode on another task."""
    refuse_resampling(env, "an agent adapts to one task, so make it with resample_task=False")


def horizon_of(env: Any) -> int | None:
    """The tightest limit on an episode that the env or a wrapper states."""
    stated = [getattr(layer, "_max_episode_steps", None) for layer in layers(env)]
    stated.append(getattr(env.unwrapped, "horizon", None))
    return min((each for each in stated if isinstance(each, int)), default=None)


def set_task(env: Any, task: Any) -> None:
    if method := _method(env, *SETTERS):
        method(task)


def own_copy(task: Any) -> Any:
    """An env may change its task as it plays. Other objects than these may not be copyable."""
    return copy.deepcopy(task) if isinstance(task, dict | list | set | np.ndarray) else task


def sample_tasks(
    env: Any, count: int, rng: np.random.Generator, split: str, apart: bool = True
) -> Sequence[Any]:
    """`seed` and `split` go to a `sample_tasks` that takes them, and all generators are seeded.

    Their seeds come from a stream `apart`, since play may give the env more of them, and a run
    must resume as it would have gone on. A suite's tasks are pinned with seeds from `rng` itself.
    An env without tasks gives integers, which can seed its episodes.
    """
    if not has_tasks(env):
        return rng.integers(2**31, size=count).tolist()  # type: ignore[no-any-return]
    check_has_tasks(env)
    sample, base = _method(env, "sample_tasks"), env.unwrapped
    before, state = (base._np_random, base._np_random_seed), rng.bit_generator.state
    had_torch, base.np_random = "torch" in sys.modules, rng
    try:
        seeds = np.random.default_rng(copy.deepcopy(rng).integers(2**63)) if apart else rng
        with seeded([env], seeds):
            offered = {"seed": int(rng.integers(2**31)), "split": split}
            tasks = sample(count, **{k: v for k, v in offered.items() if takes_keyword(sample, k)})
            sampled = tasks if isinstance(tasks, Tasks) else list(tasks)
    finally:
        base._np_random, base._np_random_seed = before
    if "torch" in sys.modules and not had_torch:  # the call imported it, so it was not seeded
        rng.bit_generator.state = state
        return sample_tasks(env, count, rng, split, apart)
    if len(sampled) != count:
        raise ValueError(f"sample_tasks({count}) returned {len(sampled)} tasks")
    return sampled


@contextmanager
def task_kept(env: Any) -> Iterator[bool]:
    """Afterwards gives the env back its task, if it has a `get_task`. Yields whether it will."""
    own = None
    if get_task := _method(env, "get_task"):
        with suppress(AttributeError, LookupError):  # it has not been given one yet
            own = get_task()
    try:
        yield own is not None
    finally:
        if own is not None:
            set_task(env, own)


@contextmanager
def borrowed(env: Any) -> Iterator[Callable[[Any, Any], None]]:
    """Yields a `set_task` for a test of `env`, which afterwards has its own task again.

    Without a `get_task`, that means the attributes which `set_task` assigned.
    """
    assigned: dict[tuple[int, str], tuple[Any, Any]] = {}

    def set_and_note(env: Any, task: Any) -> None:
        before = [(layer, dict(vars(layer))) for layer in layers(env)]
        set_task(env, task)
        for layer, old in before:
            for name, value in old.items():
                if vars(layer).get(name) is not value:
                    assigned.setdefault((id(layer), name), (layer, value))

    with task_kept(env) as kept:
        try:
            yield set_task if kept else set_and_note
        finally:
            for (_, name), (layer, value) in assigned.items():
                vars(layer)[name] = value
