"""Uniform actions in any space, among those that a mask allows."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space
from numpy.random import Generator
from numpy.typing import NDArray

from metarl_agents.interface import Agent, Spec, Step
from metarl_agents.rl.spaces import NO_BOUND
from metarl_envs.adapters.spaces import action_count, bits_as_choices
from metarl_envs.checks import real

Masks = NDArray[np.bool_] | None
"""(rows, actions); for a MultiDiscrete, the masks of its parts side by side."""


def _real_bounds(space: spaces.Box) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """A huge bound stands for none."""
    huge = min(NO_BOUND, float(np.finfo(space.low.dtype.name).max))
    return space.low > -huge, space.high < huge


def has_bounds(space: Space[Any]) -> bool:
    """Whether it is a Box of floats that is bounded on all sides."""
    return (
        isinstance(space, spaces.Box)
        and space.low.dtype.kind == "f"
        and bool(np.all(_real_bounds(space)))
    )


def uniform_actions(space: Any, rows: int, rng: Generator, masks: Masks = None) -> Any:
    """A batch of actions. Gymnasium draws those of other spaces, such as an unbounded Box."""
    space = bits_as_choices(space)
    if isinstance(space, spaces.Discrete):
        return (_choices(int(space.n), rows, rng, masks) + space.start).astype(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.ravel()
        parts = [None] * len(sizes) if masks is None else np.split(masks, sizes.cumsum()[:-1], 1)
        chosen = [_choices(int(n), rows, rng, part) for n, part in zip(sizes, parts, strict=True)]
        return (np.stack(chosen, 1).reshape(rows, *space.shape) + space.start).astype(space.dtype)
    if has_bounds(space):
        # By way of their shortest decimals, so that a bound written as 0.1 is 0.1 in float64 too.
        low, high = (bound.astype(str).astype(np.float64) for bound in (space.low, space.high))
        return rng.uniform(low, high, (rows, *space.shape)).astype(space.dtype)
    if isinstance(space, spaces.Box) and space.low.dtype.kind == "f":
        below, above = _real_bounds(space)
        low, high = np.where(below, space.low, -np.inf), np.where(above, space.high, np.inf)
        space = spaces.Box(low, high, dtype=space.low.dtype.type)
    batch = batch_space(space, rows)
    batch.seed(int(rng.integers(2**31)))
    return batch.sample()


def _choices(count: int, rows: int, rng: Generator, masks: Masks) -> NDArray[np.int64]:
    if masks is None:
        return rng.integers(count, size=rows)
    chosen: NDArray[np.int64] = (rng.random((rows, count)) + np.asarray(masks, bool)).argmax(axis=1)
    return chosen


class Uniform:
    def __init__(self, spec: Spec, rng: Generator) -> None:
        self._space, self._tasks, self._rng = spec.action_space, spec.num_tasks, rng

    def act(self, observation: Any, masks: Masks = None) -> Any:
        return uniform_actions(self._space, self._tasks, self._rng, masks)

    def observe(self, step: Step) -> None:
        """It learns nothing."""


class Still(Uniform):
    """The zero action, or the nearest one within the bounds."""

    def act(self, observation: Any, masks: Masks = None) -> Any:
        space: Any = self._space
        zeros = np.zeros((self._tasks, *space.shape), space.dtype)
        return np.clip(zeros, space.low, space.high)


class UniformTeam:
    """Each row is a game of its own, so it is scored on sampled games and never by histories."""

    deterministic = False

    def __init__(self, env: Any, rng: Generator) -> None:
        self._spaces = [env.action_space(agent) for agent in env.possible_agents]
        self._rng = rng

    def start(self, agent_index: int) -> NDArray[np.int64]:
        return np.zeros(1, np.int64)

    def respond(
        self, agent_index: int, memory: Any, observations: Any, masks: Masks = None
    ) -> tuple[Any, Any]:
        """Indices from 0, over all the combinations of a MultiDiscrete; a Box's actions flat."""
        space, rows = self._spaces[agent_index], len(observations)
        if isinstance(space, spaces.Box):
            return uniform_actions(space, rows, self._rng).reshape(rows, -1), memory
        count = action_count(space)
        return _choices(count, rows, self._rng, None if masks is None else masks[:, :count]), memory


class Dithered:
    """Another agent, with a share `epsilon` of its actions replaced by uniform ones."""

    def __init__(self, agent: Agent, spec: Spec, rng: Generator, epsilon: float) -> None:
        self._agent, self._uniform, self._rng = agent, Uniform(spec, rng), rng
        self._epsilon = real("epsilon", epsilon, 0, 1)

    def act(self, observation: Any) -> NDArray[np.int64]:
        uniform = self._uniform.act(observation)
        explore = self._rng.random(len(uniform)) < self._epsilon
        return np.asarray(np.where(explore, uniform, self._agent.act(observation)))

    def observe(self, step: Step) -> None:
        self._agent.observe(step)
