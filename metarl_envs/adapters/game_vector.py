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
from metarl_envs.adapters.game_spaces import Described, box, game_frame, result_names, state_space
from metarl_envs.games.protocol import (
    State,
    alphabets_of,
    checked_game,
    full_state,
    has_infos,
    observe_all,
    per_game,
)


def _where(lanes: Mask, first: State, second: State) -> State:
    return tuple(np.where(lanes, *parts) for parts in zip(first, second, strict=True))


class VectorGame(Described, AutoresetVectorEnv):
    """Observations are (games, agents, largest size), actions (games, agents), rewards (games,).

    `info` may hold `present`, `new_agent` and each agent's own `rewards`, all (games, agents), and
    results such as `success`, which are (games,) and 0 but where a game has just ended.
    """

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
        self._alphabets = alphabets_of(rules)
        self._imperfect = bool(self._alphabets.channel.noise or self._alphabets.channel.cost)
        self._shape, self._most = (self.num_envs, len(counts)), int(counts.max())
        self._batch_shape = (*self._shape, max(rules.observation_sizes))
        self._ragged = bool((counts < self._most).any())
        self._first_rows = np.arange(self.num_envs) * len(counts)
        self._mover = getattr(rules, "mover", None)
        self._draws_each_step = getattr(rules, "draws_each_step", False)
        self._quick_restart = getattr(rules, "restart", None)
        self._action_type = getattr(rules, "dtype", np.int64)
        self._observe_all = getattr(rules, "observe_all", functools.partial(observe_all, rules))
        self._has_infos, self._own_rewards = has_infos(rules), getattr(rules, "own_rewards", False)
        self._slots, self._result_names = getattr(rules, "slots", None), result_names(rules)
        self._state: Any = None
        self._before: Any = None  # the state from which `_played` was played
        self._played: Any = None
        self._after: Any = None  # the state that it led to, even in a game that it ended
        self._rewards_by_agent: Any = np.zeros(self._shape[::-1])

    @functools.cached_property
    def single_state_space(self) -> spaces.Box:
        return state_space(self.rules)

    def reset(self, **arguments: Any) -> tuple[Observations, dict[str, Any]]:
        observations, info = super().reset(**arguments)
        if self._has_infos:
            self._describe(info, self._no_lanes, self._all_lanes)
        return observations, info

    def step(self, actions: Any) -> tuple[Observations, Any, Mask, Mask, dict[str, Any]]:
        waiting = self._ended
        stepped = super().step(actions)
        if self._has_infos:
            self._describe(stepped[4], stepped[2], self._no_lanes if waiting is None else waiting)
        return stepped

    def _describe(self, info: dict[str, Any], over: Mask, restarted: Mask) -> None:
        """Fill in `info` after a step that ended the games `over`, and was not played in others."""
        facts = {name: np.zeros(self.num_envs) for name in self._result_names}
        if facts and over.any():
            results = self.rules.results(self._after)
            facts = {name: np.where(over, results[name], 0.0) for name in facts}
        if self._own_rewards:
            facts["rewards"] = np.where(restarted, 0.0, self._rewards_by_agent).T
        if "final_info" in info:
            info["final_info"] = {**facts, **{f"_{name}": over.copy() for name in facts}}
        if self._slots is not None:
            running = True if self._ended is None else ~self._ended
            facts["present"], facts["new_agent"] = (
                (part & running).T for part in self._slots(self._state)
            )
        info.update(facts, **{f"_{name}": self._all_lanes.copy() for name in facts})

    def _advance(self, actions: Any) -> Outcome:
        chosen, state = choices(actions, self._most, self._shape), self._state
        if self._ragged and (chosen >= self._counts).any():
            game, agent = np.argwhere(chosen >= self._counts)[0].tolist()
            choice(chosen.item(game, agent), self._counts.item(agent), f"actions[{game}, {agent}]")
        sent = chosen
        if self._imperfect and self._alphabets.channel.noise:
            chosen = self._alphabets.garbled(chosen, self.np_random)
        if self._mover is None:
            played: Any = tuple(chosen.T.astype(self._action_type, order="C"))
        else:
            movers = self._first_rows + np.asarray(self._mover(state), np.intp)
            played = chosen.take(movers).astype(self._action_type)
        draws = self._noise.take() if self._draws_each_step else ()
        self._before, self._played = state, played
        self._after, rewards, over = self.rules.step(state, played, *draws)
        self._state = self._after
        if self._imperfect:
            costs = self._alphabets.costs(sent)
            if self._slots is not None:
                costs *= self._slots(state)[0].T
            rewards = rewards - (costs.sum(axis=1) if self._mover is None else costs.take(movers))
        if self._own_rewards:
            self._rewards_by_agent, rewards = rewards, rewards.mean(axis=0)
        if self._quick_restart is None:
            rewards = np.full(self.num_envs, rewards, np.float64)
            over = np.full(self.num_envs, over, np.bool_)
            # A game that is over stays at its last step, so the rules never meet a later one.
            self._state = per_game(self._state, self.num_envs)
            if over.any():
                self._state = _where(over, state, self._state)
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
        state = tuple(part.item(lane) if part.ndim == 1 else part[..., lane] for part in states)
        actions = np.asarray(played)[..., lane].tolist() if over[lane] else None
        return game_frame(self.render_mode, self.rules, state, actions)
