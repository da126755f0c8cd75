"""Envs side by side, for training and the benchmark alike, and the loop that plays them.

Lanes speak the env's own terms: observations and actions are batched as in a Gymnasium vector env.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict
from numpy.typing import NDArray

from metarl_agents.rl.spaces import Mask, Spaces, space_parts
from metarl_agents.rl.tasks import mask_method, set_task


class Trial(NamedTuple):
    """What one lane is to play."""

    seed: int
    task: tuple[Any, ...] = ()
    """The task, in a tuple since it may be any object; empty for the env's current one."""
    episodes: int = 1


class Frame(NamedTuple):
    """All lanes after a reset or a step. What a lane shows after its trial means nothing."""

    observations: Any
    """What to act on next: after an episode's end, the first observation of the next."""
    playing: Mask
    masks: Mask | None
    rewards: NDArray[np.float64]
    ends: Mask
    final_observations: Any
    """Where the step led: the same as `observations`, except in lanes whose episode ended."""


class Lanes(Protocol):
    def reset(self, trials: Sequence[Trial]) -> Frame: ...

    def step(self, actions: Any) -> Frame: ...


def rollout(
    lanes: Lanes, frame: Frame, act: Callable[[Frame], Any]
) -> Iterator[tuple[Frame, Any, Frame]]:
    """Play on from `frame` to the end of all trials. Yields (before, actions, after) each step."""
    while np.count_nonzero(frame.playing):
        actions = act(frame)
        before, frame = frame, lanes.step(actions)
        yield before, actions, frame


class EnvLanes:
    """Gymnasium envs, driven by `reset` and `step` alone, and left alone after their trials."""

    def __init__(self, envs: Sequence[Any]) -> None:
        self._envs, self._mask_methods = envs, [mask_method(env) for env in envs]
        self._observations, self._actions = envs[0].observation_space, envs[0].action_space
        self._spaces = Spaces.of_actions(self._actions)
        self._masks: Mask | None = None  # once any env has shown one, the others allow everything
        self._seen: list[Any] = [None] * len(envs)

    def reset(self, trials: Sequence[Trial]) -> Frame:
        self._left = [trial.episodes for trial in trials]
        for lane, (env, trial) in enumerate(zip(self._envs, trials, strict=True)):
            for task in trial.task:
                set_task(env, task)
            self._look(lane, *returned(env.reset(seed=trial.seed), "reset", 2))
        return self._frame(np.zeros(len(trials)), np.zeros(len(trials), np.bool_), {})

    def step(self, actions: Any) -> Frame:
        left, finals = self._left, {}
        rewards, ends = np.zeros(len(left)), np.zeros(len(left), np.bool_)
        for lane, action in enumerate(unstacked(self._actions, actions, len(left))):
            if not left[lane]:
                continue
            env = self._envs[lane]
            seen, reward, terminated, truncated, info = returned(env.step(action), "step", 5)
            rewards[lane] = reward if isinstance(reward, float) else np.asarray(reward).item()
            if terminated or truncated:
                ends[lane] = True
                left[lane] -= 1
                if left[lane]:
                    finals[lane] = copy.deepcopy(seen)  # the reset may write over it
                    seen, info = env.reset()
            self._look(lane, seen, info)
        return self._frame(rewards, ends, finals)

    def _look(self, lane: int, seen: Any, info: Any) -> None:
        self._seen[lane], mask = seen, None
        if self._spaces is not None and self._left[lane]:
            mask = self._spaces.mask(seen, info, self._mask_methods[lane])
        if self._masks is None and mask is not None:
            self._masks = np.ones((len(self._envs), len(mask)), np.bool_)
        if self._masks is not None:
            self._masks[lane] = True if mask is None else mask

    def _frame(self, rewards: Any, ends: Mask, finals: Mapping[int, Any]) -> Frame:
        masks = None if self._masks is None else self._masks.copy()
        if masks is not None and self._spaces is not None:
            self._spaces.check_playable(masks)
        seen = final = stacked(self._observations, self._seen)
        if finals:
            final = stacked(self._observations, [finals.get(*row) for row in enumerate(self._seen)])
        return Frame(seen, np.array(self._left) > 0, masks, rewards, ends, final)


def returned(values: Any, method: str, count: int) -> Any:
    if type(values) not in (tuple, list) or len(values) != count:
        raise TypeError(
            f"the env's {method} must return {count} values, as in Gymnasium 1.0 and "
            f"PettingZoo 1.24, got {values!r:.80}"
        )
    return values


def stacked(space: Space[Any], members: Sequence[Any]) -> Any:
    """Members of a space as a new batch. Those that are no arrays, such as text, are objects."""
    try:
        if parts := space_parts(space):
            batch = {key: stacked(parts[key], [each[key] for each in members]) for key in parts}
            return batch if isinstance(space, Dict) else tuple(batch.values())
        if space.shape is None:
            return np.fromiter(members, object, len(members))
        array = np.array(members)
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"an observation must be in {space}: {error}") from error
    if array.shape[1:] != space.shape:
        raise ValueError(f"an observation must have shape {space.shape}, got {array.shape[1:]}")
    fitting = np.can_cast(array.dtype, np.dtype(space.dtype), "same_kind")
    return array.astype(space.dtype, copy=False) if fitting else array


def unstacked(space: Space[Any], batch: Any, count: int) -> list[Any]:
    """The `count` members of a batch."""
    if parts := space_parts(space):
        rows = zip(*(unstacked(parts[key], batch[key], count) for key in parts), strict=True)
        return [dict(zip(parts, r, strict=True)) if isinstance(space, Dict) else r for r in rows]
    if len(batch) != count:
        raise ValueError(f"a batch must have {count} rows, got {len(batch)}")
    return list(batch)


def each_array(function: Callable[..., Any], *batches: Any) -> Any:
    """`function` of the batches' arrays, through the parts of a `Dict` or `Tuple`."""
    if isinstance(batches[0], Mapping):
        return {key: each_array(function, *(each[key] for each in batches)) for key in batches[0]}
    if isinstance(batches[0], tuple):
        return tuple(each_array(function, *parts) for parts in zip(*batches, strict=True))
    return function(*map(np.asarray, batches))
