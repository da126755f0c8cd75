"""Many games as one Gymnasium vector env, in which a team is one agent."""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from metarl_envs.actions import choice, choices
from metarl_envs.adapters.autoreset import AutoresetVectorEnv, Mask, Observations, Outcome
from metarl_envs.adapters.game_spaces import Described, box, game_frame, state_space
from metarl_envs.games.protocol import (
    State,
    alphabets_of,
    checked_game,
    full_state,
    observe_all,
    per_game,
)


def _where(lanes: Mask, first: State, second: State) -> State:
    return tuple(np.where(lanes, *parts) for parts in zip(first, second, strict=True))


class VectorGame(Described, AutoresetVectorEnv):
    """Observations are (games, agents, largest size), actions (games, agents), rewards (games,)."""

    def __init__(
        self,
        rules: Any,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.rules = checked_game(rules)
        self.possible_agents = list(rules.agents)
        self._counts = counts = np.array(rules.action_counts)
        observations = box(rules, len(counts), max(rules.observation_sizes))
        actions = spaces.MultiDiscrete(counts)
        super().__init__(num_envs, (observations, actions), rules.draw, autoreset_mode, render_mode)
        self.single_state_space = state_space(rules)
        self._alphabets = alphabets_of(rules)
        self._imperfect = bool(self._alphabets.channel.noise or self._alphabets.channel.cost)
        self._shape, self._most = (self.num_envs, len(counts)), int(counts.max())
        self._batch_shape = (*self._shape, max(rules.observation_sizes))
        self._ragged = bool((counts < self._most).any())
        self._first_seats = np.arange(self.num_envs) * len(counts)
        self._mover = getattr(rules, "mover", None)
        self._draws_each_step = getattr(rules, "draws_each_step", False)
        self._quick_restart = getattr(rules, "restart", None)
        self._action_type = getattr(rules, "dtype", np.int64)
        self._observe_all = getattr(rules, "observe_all", functools.partial(observe_all, rules))
        self._state: Any = None
        self._before: Any = None  # the state from which `_played` was played
        self._played: Any = None

    def _advance(self, actions: Any) -> Outcome:
        given, state = choices(actions, self._most, self._shape), self._state
        if self._ragged and (given >= self._counts).any():
            game, agent = np.argwhere(given >= self._counts)[0].tolist()
            choice(given.item(game, agent), self._counts.item(agent), f"actions[{game}, {agent}]")
        sent = given
        if self._imperfect and self._alphabets.channel.noise:
            given = self._alphabets.garbled(given, self.np_random)
        if self._mover is None:
            played: Any = tuple(given.T.astype(self._action_type, order="C"))
        else:
            seats = self._first_seats + np.asarray(self._mover(state), np.intp)
            played = given.take(seats).astype(self._action_type)
        draws = self._noise.take() if self._draws_each_step else ()
        self._before, self._played = state, played
        self._state, rewards, over = self.rules.step(state, played, *draws)
        if self._quick_restart is None:
            rewards = np.full(self.num_envs, rewards, np.float64)
            over = np.full(self.num_envs, over, np.bool_)
            # A game that is over stays at its last step, so the rules never meet a later one.
            self._state = per_game(self._state, self.num_envs)
            if over.any():
                self._state = _where(over, state, self._state)
        if self._imperfect:
            costs = self._alphabets.costs(sent)
            rewards -= costs.sum(axis=1) if self._mover is None else costs.take(seats)
        return rewards, over, self._no_lanes.copy()

    def _restart(self, kept: Mask) -> None:
        if self._quick_restart is None:
            self._begin(kept)
        else:
            self._state = self._quick_restart(self._state, kept)

    def _begin(self, kept: Mask) -> None:
        fresh = per_game(self.rules.start(*self._noise.take()), self.num_envs)
        self._state = _where(kept, self._state, fresh) if kept.any() else fresh

    def _observe(self) -> Observations:
        return self._observe_all(self._state, self._ended)

    def _observe_ended(self) -> Observations:
        return np.zeros(self._batch_shape, np.float32)

    def _last_seen(self) -> tuple[State, Mask, Any]:
        """Each game's state, or its last; whether it is over; and the actions that ended it."""
        if self._ended is None:
            return self._state, self._no_lanes, None
        return _where(self._ended, self._before, self._state), self._ended, self._played

    def _begun(self) -> tuple[State, Mask, Any]:
        if self._noise is None:
            raise ResetNeeded("no game has begun; call reset() first")
        return self._last_seen()

    def state(self) -> NDArray[np.float32]:
        """Full states (games, size), as the Parallel env gives them."""
        return full_state(self.rules, self._begun()[0])

    def _frame(self, lane: int) -> Any:
        states, over, played = self._begun()
        state = tuple(part.item(lane) for part in states)
        actions = np.asarray(played)[..., lane].tolist() if over[lane] else None
        return game_frame(self.render_mode, self.rules, state, actions)
