"""The switch riddle as a PettingZoo Parallel env."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_envs import rendering
from metarl_envs.adapters.actions import choice
from metarl_envs.adapters.noise import Noise
from metarl_envs.adapters.riddle_spaces import read_rules, state_space, unit_box
from metarl_envs.checks import one_of, whole

Observations = dict[str, NDArray[np.float32]]
Infos = dict[str, dict[str, Any]]


class ParallelRiddle(ParallelEnv[str, Any, Any]):
    """One game, stepped in Python scalars. Keyword arguments are the fields of `SwitchRules`."""

    metadata = {**rendering.METADATA, "name": "switch_riddle_v0"}  # noqa: RUF012

    def __init__(self, *, render_mode: str | None = None, **arguments: Any) -> None:
        self.rules = rules = read_rules(arguments)
        self.metadata = dict(self.metadata)  # wrappers write into it
        self.render_mode = rendering.checked_mode(render_mode)
        self.possible_agents = names = [f"prisoner_{i}" for i in range(rules.num_agents)]
        self.agents: list[str] = []
        self.observation_spaces = {name: unit_box(rules.observation_size) for name in names}
        self.action_spaces = {name: spaces.Discrete(rules.num_choices) for name in names}
        self.state_space = state_space(rules)
        self._noise: Any = None
        self._state: Any = None
        self._result: float | None = None  # the reward of a game that is over

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    @property
    def max_cycles(self) -> int:
        """The number of days."""
        return self.rules.days

    @max_cycles.setter
    def max_cycles(self, days: int) -> None:
        self.rules = dataclasses.replace(self.rules, max_cycles=days)

    @property
    def occupant(self) -> str:
        """Who is in the room today."""
        return self.possible_agents[self._begun()[-1]]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        # Made here and not in __init__, so that copies of a new env get different visitors.
        if seed is not None or self._noise is None:
            rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
            self._noise = Noise(self.rules.draw, rng)
        self._state, self._result = self.rules.start(*self._noise.take()), None
        self.agents = self.possible_agents[:]
        return self._observe(), {name: {} for name in self.agents}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play a day. Only the occupant's action is needed, but all that are given are checked."""
        names = self.agents
        if not names:
            raise ResetNeeded("no game is running; call reset() before step()")
        action = self._occupants_action(actions)
        morning, reward, over = self.rules.step(self._state, action, *self._noise.take())
        if over:
            self.agents, self._result = [], reward
        else:
            self._state = morning
        return (
            self._observe(),
            dict.fromkeys(names, reward),
            dict.fromkeys(names, over),
            dict.fromkeys(names, False),
            {name: {} for name in names},
        )

    def _occupants_action(self, actions: Mapping[str, Any]) -> int:
        count, known = self.rules.num_choices, self.action_spaces
        if type(actions) is not dict and not isinstance(actions, Mapping):
            raise TypeError(f"actions must be a dict from prisoner to action, got {actions!r}")
        for name, action in actions.items():
            if name not in known:
                one_of("agent", name, known)
            if type(action) is not int or not 0 <= action < count:
                choice(action, count, f"the action of {name}")
        occupant = self.possible_agents[self._state[-1]]
        if occupant not in actions:
            raise ValueError(f"{occupant} is in the room, but has no action in {dict(actions)}")
        return int(actions[occupant])

    def _observe(self) -> Observations:
        if self.render_mode == "human":
            self.render()
        rows = self.rules.observe_all(self._state, not self.agents)
        return {name: rows[i] for i, name in enumerate(self.possible_agents)}

    def _begun(self) -> tuple[int, int, int, int]:
        if self._state is None:
            raise ResetNeeded("no game has begun; call reset() first")
        return self._state  # type: ignore[no-any-return]

    def state(self) -> NDArray[np.float32]:
        """The full state for a centralised critic; once the game is over, its last morning's."""
        return self.rules.full_state(self._begun())

    def render(self) -> Any:
        return rendering.riddle_frame(self.render_mode, self.rules, self._begun(), self._result)
