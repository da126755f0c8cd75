"""Seeded games of any PettingZoo Parallel env, in batches. `play_games` plays them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from pettingzoo import AECEnv, ParallelEnv

from metarl_agents.rl import running
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.game_lanes import (
    BatchedGames,
    GameLanes,
    GameStep,
    Wanted,
    game_spaces,
    random_actions,
)
from metarl_agents.rl.lanes import Trial
from metarl_envs.checks import fits, whole
from metarl_envs.limits import MAX_ACTIONS, MAX_LANES
from metarl_envs.streams import generator

MAX_STEPS = 10_000
"""A longer game is an error, unless the env states its length in `max_cycles`."""
_MEASURED_GAMES = 4


def check_parallel(env: Any) -> None:
    if isinstance(env, AECEnv):
        raise TypeError(
            "a team needs a PettingZoo ParallelEnv, got an AEC env. Use its parallel_env() if it "
            "has one; for players who take turns, pettingzoo.utils.turn_based_aec_to_parallel(env)"
        )
    if not isinstance(env, ParallelEnv):
        raise TypeError(f"a team needs a PettingZoo ParallelEnv, got {env!r}")


class Games:
    """`count` games of `env`, which is an env, a function or an `EnvSource`.

    With `state`, each step has the env's `state()` or, if it has no `state_space`, all the
    observations side by side. It also has the `info_keys`, and with `raw` the env's own
    observations. With `scale_actions`, [-1, 1] spans a bounded `Box` of actions.
    """

    def __init__(
        self,
        env: Any,
        count: int,
        max_steps: int | None = None,
        scale_pictures: bool = True,
        scale_actions: bool = True,
        state: bool = False,
        info_keys: Sequence[str] = (),
        raw: bool = False,
    ) -> None:
        self.source = EnvSource.of(env)
        check_parallel(env := self.source.env)
        self.count, self._max_steps = whole("the number of games", count, 1, MAX_LANES), max_steps
        self._spaces = game_spaces(env, scale_actions, scale_pictures)
        self.agents, self.spaces = list(self._spaces), list(self._spaces.values())
        for agent, spaces in self._spaces.items():
            whole(f"the number of actions of {agent}", spaces.joint_size, 1, MAX_ACTIONS)
        anonymous = getattr(env, "anonymous", False)
        self.numbers = [0 if anonymous else number for number in range(len(self.agents))]
        """What each agent is told of its place in the team: nothing, in an `anonymous` game."""
        self.observation_size = max(spaces.input_size for spaces in self.spaces)
        everyone = len(self.agents) * self.observation_size
        fits(f"the observations of {count:,} games", count * everyone)
        states = None
        if state and getattr(env, "state_space", None) is not None:
            states = replace(self.spaces[0], observations=env.state_space)
        self.state_size = (everyone if states is None else states.input_size) if state else 0
        self.wanted = Wanted(tuple(info_keys), states, raw)

    @classmethod
    def for_team(cls, team: Any, env: Any, count: int, **options: Any) -> "Games":
        """With observations and actions in the units that the team declares."""
        units = getattr(team, "scale_pictures", True), getattr(team, "scale_actions", False)
        return cls(env, count, None, *units, getattr(team, "needs_state", False), **options)

    @property
    def native(self) -> bool:
        """Whether the env is one of ours, untouched, so that its games are one batch."""
        return self.source.is_native

    @property
    def max_steps(self) -> int:
        return self._max_steps or max(MAX_STEPS, self._stated_length())

    def length(self) -> int:
        """The env's `max_cycles` or, if it states none, the longest of a few random games."""
        if stated := self._stated_length():
            return stated
        rng, longest = generator(0, "length of a game"), 1
        with running.kept(self.source.env):
            for lanes, step in Games(self.source, _MEASURED_GAMES).batches(rng):
                steps = 0
                while step.running.any() and steps < self.max_steps:
                    step, steps = lanes.step(random_actions(self.spaces, step, rng)), steps + 1
                longest = max(longest, steps)
        return longest

    def _stated_length(self) -> int:
        stated = getattr(self.source.env.unwrapped, "max_cycles", None)
        return stated if isinstance(stated, int) and stated > 0 else 0

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Any, GameStep]]:
        """Lanes that have been reset, and their first step. Play each out before the next."""
        source = self.source
        if (envs := source.native(self.count, AutoresetMode.NEXT_STEP)) is not None:
            batch = BatchedGames(envs, self.wanted)
            yield batch, batch.reset([Trial(int(rng.integers(2**63)))])
            return
        trials = [Trial(seed) for seed in rng.integers(2**31, size=self.count).tolist()]
        lanes_of: Any = partial(GameLanes, spaces=self._spaces, wanted=self.wanted)
        with source.opened(lanes_of, self.count) as (lanes, most):
            for first in range(0, self.count, most):
                step: Any = lanes.reset(trials[first : first + most])
                yield lanes, step
