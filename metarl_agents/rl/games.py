"""A batch of cooperative games in step: a game's batched twin, or any PettingZoo Parallel env."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.lanes import Frame, GameLanes, Lanes, Trial, game_spaces
from metarl_envs.checks import fits, whole
from metarl_envs.limits import MAX_ACTIONS, MAX_LANES

MAX_STEPS = 10_000
"""A longer game is an error, unless the env states its length in `max_cycles`."""


class Wave:
    """Games that are played together. Each array is replaced by `step`, never changed."""

    def __init__(
        self, lanes: Lanes, trials: Sequence[Trial], source: EnvSource, max_steps: int
    ) -> None:
        self._lanes, self._source, self._max_steps, self._steps = lanes, source, max_steps, 0
        self.observations, self.playing, self.masks, *_ = lanes.reset(trials)
        self.count = len(self.playing)

    def step(self, actions: NDArray[Any]) -> NDArray[np.float64]:
        """Take `actions` (games, agents); return the team's rewards, 0 in a game that is over."""
        if self._steps == self._max_steps:
            raise ValueError(
                f"a game did not end within {self._max_steps:,} steps; give the env a larger "
                "max_cycles, or have it terminate or truncate its agents"
            )
        self._steps += 1
        self._source.steps += int(np.count_nonzero(self.playing.any(1)))
        self.observations, self.playing, self.masks, rewards, *_ = self._lanes.step(actions)
        return rewards


class Games:
    """`count` games of `env`, which is an env, a function or an `EnvSource`."""

    def __init__(
        self, env: Any, count: int, max_steps: int | None = None, scale_pictures: bool = True
    ) -> None:
        self.source = EnvSource.of(env)
        env = self.source.env
        if not isinstance(env, ParallelEnv):
            raise TypeError(f"a team needs a PettingZoo ParallelEnv, got {env!r}")
        self.count, self._max_steps = whole("the number of games", count, 1, MAX_LANES), max_steps
        self._seats = {
            agent: replace(spaces, scale_pictures=scale_pictures)
            for agent, spaces in game_spaces(env).items()
        }
        self.agents, self.spaces = list(self._seats), list(self._seats.values())
        for agent, spaces in self._seats.items():
            whole(f"the number of actions of {agent}", spaces.joint_size, 1, MAX_ACTIONS)
        self.observation_size = max(spaces.input_size for spaces in self.spaces)
        fits(
            f"the observations of {count:,} games", count * len(self.agents) * self.observation_size
        )

    @property
    def native(self) -> bool:
        """Whether the env is one of ours, untouched, so that its games are one batch."""
        return self.source.is_native

    def waves(self, rng: np.random.Generator) -> Iterator[Wave]:
        """The games, as many at a time as there are lanes. Play each out before the next."""
        source = self.source
        stated = getattr(source.env.unwrapped, "max_cycles", None)
        most_steps = self._max_steps or max(MAX_STEPS, stated if isinstance(stated, int) else 0)
        if (twin := source.native(self.count, AutoresetMode.NEXT_STEP)) is not None:
            yield Wave(_Batch(twin), [Trial(int(rng.integers(2**63)))], source, most_steps)
            return
        trials = [Trial(seed) for seed in rng.integers(2**31, size=self.count).tolist()]
        with source.opened(partial(GameLanes, spaces=self._seats), self.count) as (lanes, most):
            for first in range(0, self.count, most):
                yield Wave(lanes, trials[first : first + most], source, most_steps)


class _Batch:
    """A batched game as lanes. A game that is over starts again, unscored."""

    def __init__(self, envs: Any) -> None:
        self._envs = envs

    def reset(self, trials: Sequence[Trial]) -> Frame:
        seen, _ = self._envs.reset(seed=trials[0].seed)
        self._playing = np.ones(seen.shape[:2], np.bool_)
        return Frame(seen, self._playing, None, np.zeros(len(seen)), ~self._playing[:, 0])

    def step(self, actions: NDArray[Any]) -> Frame:
        seen, rewards, terminated, truncated, _ = self._envs.step(actions)
        running, over = self._playing[:, 0], terminated | truncated
        self._playing = self._playing & ~over[:, None]
        return Frame(seen, self._playing, None, rewards * running, running & over)
