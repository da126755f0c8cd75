"""A batch of tasks side by side: on an env's batched twin, or on a list of any envs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from metarl_agents.benchmark.checked_env import CheckedEnv
from metarl_agents.benchmark.failures import BrokenRule
from metarl_agents.benchmark.plans import Batch
from metarl_agents.results.statistics import Floats
from metarl_agents.rl.lanes import stacked_masks
from metarl_agents.rl.spaces import Mask
from metarl_envs.streams import generator


class Outcome(NamedTuple):
    """One step of every lane."""

    observations: Any
    """What to act on next: after an episode's end, the first of the next."""
    rewards: Floats
    done: Mask
    arrived: Any
    """Where the actions led."""
    gains: Floats
    """What the step adds to the score: its reward, unless the suite has another metric."""


class Lanes(Protocol):
    """An equal run of lanes for each task of a batch."""

    count: int
    observation_space: Space[Any]
    """Of one lane."""
    action_space: Space[Any]
    masks: Mask | None

    def reset(self, seed: int, episodes: int) -> Any:
        """Begin. What a lane does after so many episodes means nothing."""

    def step(self, actions: Any) -> Outcome: ...


def each_array(function: Any, batch: Any) -> Any:
    """`batch` with `function` applied to its arrays, through the parts of a `Dict` or `Tuple`."""
    if isinstance(batch, Mapping):
        return {key: each_array(function, part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(each_array(function, part) for part in batch)
    return function(np.asarray(batch))


class TwinLanes:
    """The SAME_STEP vector env of one of our envs."""

    masks: Mask | None = None

    def __init__(self, envs: Any, batch: Batch) -> None:
        envs.set_tasks(batch.tasks)
        self._envs, self._batch, self.count = envs, batch, envs.num_envs
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space

    def reset(self, seed: int, episodes: int) -> Any:
        return self._envs.reset(seed=seed)[0]

    def step(self, actions: Any) -> Outcome:
        try:
            seen, rewards, done, _, info = self._envs.step(actions)
        except (TypeError, ValueError) as error:
            raise BrokenRule(f"chose an illegal action{self._culprit(actions)}: {error}") from None
        if not done.any():
            return Outcome(seen, rewards, done, seen, rewards)
        ended = done.reshape(-1, *(1,) * (seen.ndim - 1))
        return Outcome(seen, rewards, done, np.where(ended, info["final_obs"], seen), rewards)

    def _culprit(self, actions: Any) -> str:
        """The first task with an illegal action, unless the batch is wrong as a whole."""
        try:
            given = np.asarray(actions, np.float64).reshape(self._envs.action_space.shape or ())
        except (TypeError, ValueError):
            return ""
        if isinstance(space := self.action_space, Discrete):
            fine: Any = np.isin(given, space.start + np.arange(space.n))
        else:  # an action outside its Box is clipped, not refused
            fine = np.isfinite(given).reshape(self.count, -1).all(axis=1)
        return "" if fine.all() else _on_task(self._batch, int(fine.argmin()), self.count)


def _on_task(batch: Batch, lane: int, lanes: int) -> str:
    return f" on task {batch.first + lane * len(batch.tasks) // lanes}"


class ListLanes:
    """Any envs, which have their tasks. One that has played its episodes is left alone."""

    def __init__(self, envs: Sequence[CheckedEnv], batch: Batch) -> None:
        self._envs, self._batch, self.count = envs, batch, len(envs)
        self.observation_space = envs[0].env.observation_space
        self.action_space = envs[0].env.action_space
        self._actions = batch_space(self.action_space, self.count)
        self.masks: Mask | None = None

    def reset(self, seed: int, episodes: int) -> Any:
        seeds = generator(seed, "lanes").integers(2**31, size=self.count).tolist()
        for env, own in zip(self._envs, seeds, strict=True):
            env.seed_next(own)
        self._left, self._seen = [episodes] * self.count, [env.reset()[0] for env in self._envs]
        return self._look()

    def step(self, actions: Any) -> Outcome:
        rewards, gains, done = (
            np.zeros(self.count),
            np.zeros(self.count),
            np.zeros(self.count, bool),
        )
        arrived = list(self._seen)
        for lane, (env, action) in enumerate(zip(self._envs, self._each(actions), strict=True)):
            if not self._left[lane]:
                continue
            try:
                arrived[lane], rewards[lane], done[lane], _, _ = env.step(action)
            except BrokenRule as error:
                raise BrokenRule(f"{error},{_on_task(self._batch, lane, self.count)}") from None
            gains[lane] = env.gain
            self._left[lane] -= int(done[lane])
            self._seen[lane] = env.reset()[0] if done[lane] and self._left[lane] else arrived[lane]
        seen = self._look()
        return Outcome(seen, rewards, done, self._stacked(arrived) if done.any() else seen, gains)

    def _each(self, actions: Any) -> list[Any]:
        try:
            each = list(iterate(self._actions, actions))
        except (LookupError, TypeError, ValueError):
            each = []
        if len(each) != self.count:
            raise BrokenRule(f"gave {actions!r:.60}, not an action for each of {self.count} lanes")
        return each

    def _look(self) -> Any:
        masks = [env.mask for env in self._envs]
        shapes = [mask.shape for mask in (*masks, *(self.masks,)) if mask is not None]
        # Once the env has shown masks, they stay: a lane without one allows everything.
        self.masks = stacked_masks(masks, shapes[0][-1:]) if shapes else None
        if shapes and self.masks is None:
            self.masks = np.ones((self.count, shapes[0][-1]), bool)
        return self._stacked(self._seen)

    def _stacked(self, observations: Sequence[Any]) -> Any:
        space = self.observation_space
        empty: Any = create_empty_array(space, self.count)
        return concatenate(space, observations, empty)
