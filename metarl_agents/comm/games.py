"""A batch of games in step: the riddle's vector env, or copies of any other `ParallelEnv`."""

import copy
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from metarl_agents.comm.layout import Floats, Indices, Layout, Mask
from metarl_agents.comm.network import KEPT_PER_UNIT
from metarl_envs import native_vector
from metarl_envs.checks import fits


class Games(Protocol):
    count: int
    observations: Floats
    """(games, agents, size)"""
    playing: Mask
    """(games, agents): who must act now. A game is over once none of its agents must."""

    def reset(self, rng: np.random.Generator) -> None: ...

    def step(self, actions: Indices) -> Floats:
        """Take `actions` (games, agents); return the team's rewards (games,), 0 once it is over."""

    def sights(self, observations: Floats, seats: Indices) -> Indices:
        """Numbers that, after one history, are equal only where `observations` are."""


def make_games(env: Any, layout: Layout, count: int) -> Games:
    config = layout.config
    row = layout.input_size + layout.output_size + KEPT_PER_UNIT * config.depth * config.width
    fits(f"one step of the network for {count:,} games", count * len(layout.agents) * row)
    twin = native_vector(env, count, AutoresetMode.NEXT_STEP)
    return CopiedGames(env, layout, count) if twin is None else RiddleGames(twin)


class RiddleGames:
    observations: Floats
    playing: Mask

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        self.count, self._envs = envs.num_envs, envs
        self._places = np.arange(1 + envs.rules.num_messages, dtype=np.float32)  # type: ignore[attr-defined]

    def reset(self, rng: np.random.Generator) -> None:
        self.observations, _ = self._envs.reset(seed=int(rng.integers(2**63)))
        self.playing = np.ones(self.observations.shape[:2], np.bool_)

    def step(self, actions: Indices) -> Floats:
        self.observations, rewards, over, _, _ = self._envs.step(actions)
        counted: Floats = rewards.astype(np.float32) * self.playing[:, 0]
        self.playing[np.flatnonzero(over)] = False
        return counted

    def sights(self, observations: Floats, seats: Indices) -> Indices:
        # 0 outside the room, else 1 + the switch. Self-knowledge follows from the history.
        return (observations[:, : len(self._places)] @ self._places).astype(np.intp)


class CopiedGames:
    """Driven by `reset` and `step` alone, so wrappers take effect.

    The team's reward is the mean over the agents that the env pays.
    """

    def __init__(self, env: Any, layout: Layout, count: int) -> None:
        self.count, self._layout = count, layout
        try:
            self._envs = [env] if count == 1 else [copy.deepcopy(env) for _ in range(count)]
        except Exception as error:
            raise TypeError(
                f"a batch of games needs copies of {env}, but copy.deepcopy failed with "
                f"{error!r}; make it copyable, or use batch_size=1"
            ) from error
        self._numbers = {agent: number for number, agent in enumerate(layout.agents)}
        self.playing = np.zeros((count, len(layout.agents)), np.bool_)
        self.observations = np.zeros((*self.playing.shape, layout.observation_size), np.float32)

    def reset(self, rng: np.random.Generator) -> None:
        for game, seed in enumerate(rng.integers(2**31, size=self.count).tolist()):
            self._look(game, self._envs[game].reset(seed=seed)[0])

    def step(self, actions: Indices) -> Floats:
        rewards = np.zeros(self.count, np.float32)
        for game in np.flatnonzero(self.playing.any(1)).tolist():
            env, row = self._envs[game], actions[game].tolist()
            seen, paid, *_ = env.step({agent: row[self._numbers[agent]] for agent in env.agents})
            rewards[game] = sum(paid.values()) / max(len(paid), 1)
            self._look(game, seen)
        return rewards

    def sights(self, observations: Floats, seats: Indices) -> Indices:
        return seats

    def _look(self, game: int, seen: dict[Any, Any]) -> None:
        self.playing[game] = False
        for agent in self._envs[game].agents:
            if agent not in self._numbers or agent not in seen:
                raise ValueError(
                    f"{agent!r} is among the env's agents, so it must be among its "
                    "possible_agents and have an observation"
                )
            number = self._numbers[agent]
            self.playing[game, number] = True
            self.observations[game, number] = self._layout.flatten(number, seen[agent])
