"""A whole team as one Gymnasium agent."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from pettingzoo import ParallelEnv

from metarl_envs.checks import one_of


class Centralised(gym.Env[Any, Any]):
    """One agent plays all of a Parallel env's, for the team's reward: their sum over their number.

    It sees `state()`, or with `sees="observations"` every agent's flattened observation side by
    side, zeros for one that has left. The default is the state if the env has a `state_space`.
    An action has a part for each of `possible_agents`: a `MultiDiscrete` if all theirs are
    `Discrete`, and else a `Tuple`. `info` holds what the infos of all the agents agree on.
    """

    def __init__(self, env: ParallelEnv[Any, Any, Any], sees: str | None = None) -> None:
        if not isinstance(env, ParallelEnv):
            raise TypeError(f"Centralised takes a PettingZoo ParallelEnv, got {env!r}")
        self.game, self._agents = env, list(env.possible_agents)
        self.metadata = getattr(env, "metadata", {"render_modes": []})
        self.render_mode = getattr(env, "render_mode", None)
        state_space = getattr(env, "state_space", None)
        default = "observations" if state_space is None else "state"
        self.sees = one_of("value of sees", sees or default, ("state", "observations"))
        if self.sees == "observations":
            parts = spaces.Tuple(env.observation_space(agent) for agent in self._agents)
            flat: Any = spaces.flatten_space(parts)
            low, high = np.minimum(flat.low, 0), np.maximum(flat.high, 0)
            self.observation_space = spaces.Box(low.astype(np.float32), high.astype(np.float32))
        elif state_space is None:
            raise ValueError("this env has no state_space; give sees='observations'")
        else:
            self.observation_space = state_space
        moves: list[Any] = [env.action_space(agent) for agent in self._agents]
        if all(isinstance(space, spaces.Discrete) for space in moves):
            counts, starts = [space.n for space in moves], [space.start for space in moves]
            self.action_space = spaces.MultiDiscrete(counts, start=starts)
        else:
            self.action_space = spaces.Tuple(moves)
        self._playing: list[Any] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observations, infos = self.game.reset(seed=seed, options=options)
        self._playing = list(self.game.agents)
        return self._observe(observations), self._common(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise ResetNeeded("no game is running; call reset() before step()")
        if np.isscalar(action) or len(action) != len(self._agents):
            raise ValueError(f"an action has {len(self._agents)} parts, one an agent; got {action}")
        parts = dict(zip(self._agents, action, strict=True))
        actions = {agent: parts[agent] for agent in self._playing}
        observations, rewards, terminated, truncated, infos = self.game.step(actions)
        self._playing = [a for a in self.game.agents if not (terminated.get(a) or truncated.get(a))]
        reward = sum(np.asarray(own).item() for own in rewards.values()) / len(self._agents)
        over = not self._playing
        cut = over and any(truncated[a] and not terminated.get(a) for a in truncated)
        return self._observe(observations), reward, over and not cut, cut, self._common(infos)

    def _observe(self, observations: dict[Any, Any]) -> Any:
        if self.sees == "state":
            return self.game.state()
        parts: list[Any] = []
        for agent in self._agents:
            space = self.game.observation_space(agent)
            if agent in observations:
                parts.append(spaces.flatten(space, observations[agent]))
            else:
                parts.append(np.zeros(spaces.flatdim(space)))
        return np.concatenate(parts, dtype=np.float32)

    def _common(self, infos: dict[Any, Any]) -> dict[str, Any]:
        """Such as `success`. Who is present is about one agent, even when it is so for all."""
        first, *others = [infos[agent] for agent in self._agents if agent in infos] or [{}]
        return {
            key: value
            for key, value in first.items()
            if key not in ("present", "new_agent", "action_mask")
            and all(np.array_equal(info.get(key), value) for info in others)
        }

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()
