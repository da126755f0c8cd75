"""A user's env under a suite's rules: legal actions only, and its faults told from the agent's."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from metarl_agents.benchmark.failures import BrokenRule, EnvError, env_at_fault
from metarl_agents.benchmark.meters import REDUCTIONS, RETURN, value_of
from metarl_agents.rl.spaces import MASK_KEY, Mask, Spaces
from metarl_agents.rl.tasks import mask_method
from metarl_envs.adapters.spaces import bits_as_choices
from metarl_envs.checks import takes_keyword
from metarl_envs.limits import MAX_HORIZON


def legal(action: Any, space: Space[Any], mask: Mask | None) -> Any:
    """`action` in the space's own type. One outside a `Box` is clipped, as our own envs do."""
    if mask is None and type(action) in (int, np.int64) and type(space) is Discrete:
        if 0 <= action - int(space.start) < space.n:  # the usual case, at a tenth of the cost
            return space.dtype.type(action)
    elif not isinstance(space, Box | Discrete | MultiDiscrete):
        if action not in space:
            raise BrokenRule(f"chose an illegal action: {action!r:.60} is not in {space}")
        return action
    try:
        given = np.asarray(action)
    except ValueError:  # ragged
        given = np.asarray(None)
    kinds = "iuf" if np.dtype(space.dtype).kind == "f" else "biu"
    fitting = given.shape == space.shape and given.dtype.kind in kinds and np.isfinite(given).all()
    if fitting and isinstance(space, Box):
        return np.clip(given, space.low, space.high).astype(space.dtype)
    if fitting:
        sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)  # type: ignore[union-attr]
        indices = np.ravel(given.astype(np.int64) - space.start)  # type: ignore[union-attr]
        fitting = ((indices >= 0) & (indices < sizes)).all()
    if not fitting:
        raise BrokenRule(f"chose an illegal action: {action!r:.60} is not in {space}")
    if mask is not None and not mask[indices + np.cumsum(sizes) - sizes].all():
        raise BrokenRule(
            f"chose {action!r}, which the env's {MASK_KEY} forbids; an `act` that takes `mask`"
            " (batched: `masks`) is given it"
        )
    return given.astype(space.dtype)[()]


def with_masks(act: Any, keyword: str, masks: Callable[[], Mask | None]) -> Callable[[Any], Any]:
    """`act`, given the current masks if it takes them and there are any."""
    if not takes_keyword(act, keyword):
        return act  # type: ignore[no-any-return]

    def masked(seen: Any) -> Any:
        current = masks()
        return act(seen) if current is None else act(seen, **{keyword: current.copy()})

    return masked


class CheckedEnv:
    """Has `reset` and `step` as a Gymnasium env does. Observations are the agent's to keep.

    `seed`, if given, is that of its first episode, whatever a reset asks for.
    """

    def __init__(self, env: Any, metric: str, reduce: str, seed: int | None = None) -> None:
        self._env, self._metric, self._reduce, self.seed = env, metric, reduce, seed
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._actions, self._mask_method = bits_as_choices(env.action_space), mask_method(env)
        spaces = Spaces.of_actions(env.action_space)
        self._spaces = spaces if spaces is not None and spaces.choices else None
        self.mask: Mask | None = None
        self.gain = 0.0
        """What the last step adds to the score."""

    def reset(self, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        self._values: list[float] = []
        self._steps, seed, self.seed = 0, seed if self.seed is None else self.seed, None
        with env_at_fault():
            observation, info = self._env.reset() if seed is None else self._env.reset(seed=seed)
            self._read_mask(observation, info)
        return copy.deepcopy(observation), {MASK_KEY: self.mask}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = legal(action, self._actions, self.mask)
        with env_at_fault():
            observation, reward, terminated, truncated, info = self._env.step(action)
            reward, done = float(np.asarray(reward).item()), bool(terminated or truncated)
            self.mask = None
            if not done:
                self._read_mask(observation, info)
        self._steps += 1
        if not math.isfinite(reward):
            raise EnvError(f"the env paid {reward}; rewards must be finite")
        if self._steps == MAX_HORIZON and not done:
            raise EnvError(f"no end within {MAX_HORIZON:,} steps; wrap the env in a TimeLimit")
        self.gain = reward if self._metric == RETURN else self._measured(info, done)
        return copy.deepcopy(observation), reward, done, False, {MASK_KEY: self.mask}

    def _measured(self, info: Any, done: bool) -> float:
        """The episode's value of the metric on its last step, and 0 before."""
        self._values += value_of(self._metric, info)
        if done and not self._values:
            raise EnvError(
                f"the metric {self._metric!r} was in no info of the episode; the last has"
                f" {sorted(map(str, info or ()))}"
            )
        return REDUCTIONS[self._reduce](self._values) if done else 0.0

    def _read_mask(self, observation: Any, info: Any) -> None:
        if self._spaces is not None:
            self.mask = self._spaces.mask(observation, info, self._mask_method)
            if self.mask is not None:
                self._spaces.check_playable(self.mask)
