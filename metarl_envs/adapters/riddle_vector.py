"""Many switch riddles as one Gymnasium vector env, in which a team is one agent."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from metarl_envs import rendering
from metarl_envs.adapters.actions import choices
from metarl_envs.adapters.autoreset import AutoresetVectorEnv, Mask, Observations, Outcome
from metarl_envs.adapters.riddle_spaces import read_rules, state_space, unit_box


class VectorRiddle(AutoresetVectorEnv):
    """Observations are (games, prisoners, size), actions (games, prisoners), rewards (games,)."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        self.rules = rules = read_rules(arguments)
        observations = unit_box(rules.num_agents, rules.observation_size)
        actions = spaces.MultiDiscrete([rules.num_choices] * rules.num_agents)
        super().__init__(num_envs, (observations, actions), rules.draw, autoreset_mode, render_mode)
        self.single_state_space = state_space(rules)
        self._first_seats = np.arange(self.num_envs) * rules.num_agents
        self._state = self._yesterday = rules.start(np.zeros(self.num_envs, rules.dtype))
        self._actions: Any = None

    def _advance(self, actions: Any) -> Outcome:
        rules = self.rules
        given = choices(actions, rules.num_choices, (self.num_envs, rules.num_agents))
        seats = self._first_seats + self._state[-1].astype(np.intp)
        self._yesterday, self._actions = self._state, given.take(seats).astype(rules.dtype)
        self._state, rewards, over = rules.step(self._state, self._actions, *self._noise.take())
        return rewards, over, np.zeros(self.num_envs, np.bool_)

    def _restart(self, kept: Mask) -> None:
        # A game starts at zeros. Nobody has seen the occupant just drawn, so it may stay.
        day, visited, switch, occupant = self._state
        ones = kept.view(np.uint8)
        self._state = day * ones, visited * ones, switch * ones, occupant

    def _begin(self, kept: Mask) -> None:
        fresh = self.rules.start(*self._noise.take())
        day, visited, switch, occupant = np.where(kept, self._state, fresh)
        self._state = day, visited, switch, occupant

    def _observe(self) -> Observations:
        return self.rules.observe_all(self._state, self._ended)

    def _observe_ended(self) -> Observations:
        return np.zeros(self.observation_space.shape or (), np.float32)

    def state(self) -> NDArray[np.float32]:
        """Full states (games, size), as the Parallel env gives them."""
        if self._noise is None:
            raise ResetNeeded("no game has begun; call reset() first")
        if self._ended is None:
            return self.rules.full_state(self._state)
        return self.rules.full_state(tuple(np.where(self._ended, self._yesterday, self._state)))

    def _frame(self, lane: int) -> Any:
        over = self._ended is not None and self._ended[lane]
        state: Any = tuple(part.item(lane) for part in (self._yesterday if over else self._state))
        result = self.rules.step(state, self._actions.item(lane), 0)[1] if over else None
        return rendering.riddle_frame(self.render_mode, self.rules, state, result)
