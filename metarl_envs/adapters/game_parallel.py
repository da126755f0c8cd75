"""Any game as a PettingZoo Parallel env."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from metarl_envs import rendering
from metarl_envs.actions import choice
from metarl_envs.adapters.game_copies import KnowsUnpickling
from metarl_envs.adapters.game_spaces import Described, box, game_frame, result_names, state_space
from metarl_envs.adapters.game_table import batched
from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.adapters.noise import Noise
from metarl_envs.checks import one_of, whole
from metarl_envs.games.protocol import (
    State,
    alphabets_of,
    checked_game,
    full_state,
    has_infos,
    observe_all,
)

Observations = dict[str, NDArray[np.float32]]
Infos = dict[str, dict[str, Any]]


class ParallelGame(Described, KnowsUnpickling, ParallelEnv[str, Any, Any]):
    """One game, stepped in Python scalars."""

    metadata = {**rendering.METADATA, "name": "game"}  # noqa: RUF012

    def __init__(self, rules: Any, render_mode: str | None = None) -> None:
        self.rules = checked_game(rules)
        self.metadata = {**self.metadata, "name": getattr(rules, "name", type(rules).__name__)}
        self.render_mode = rendering.checked_mode(render_mode)
        self.possible_agents = names = list(rules.agents)
        self.agents: list[str] = []
        self.action_counts = dict(zip(names, rules.action_counts, strict=True))
        sizes = dict(zip(names, rules.observation_sizes, strict=True))
        self.observation_spaces = {name: box(rules, sizes[name]) for name in names}
        self.action_spaces = {name: spaces.Discrete(self.action_counts[name]) for name in names}
        self.state_space = state_space(rules)
        # Where each agent's observation lies in `observe_all`; a plain index is the quickest.
        ragged = len(set(sizes.values())) > 1
        self._rows = [(n, (i, slice(sizes[n])) if ragged else i) for i, n in enumerate(names)]
        self._nobody = dict.fromkeys(names, False)  # a copy is quicker than a new one
        self._noise: Any = None
        self._state: Any = None
        self._last_actions: Any = None  # those that ended the game, once it is over

    @property
    def rules(self) -> Any:
        return self.current_rules

    @rules.setter
    def rules(self, rules: Any) -> None:
        self.current_rules, self._alphabets = rules, alphabets_of(rules)
        self._imperfect = bool(self._alphabets.channel.noise or self._alphabets.channel.cost)
        self._step, self._mover = rules.step, getattr(rules, "mover", None)
        self._draws_each_step = getattr(rules, "draws_each_step", False)
        self._observe_all = getattr(rules, "observe_all", functools.partial(observe_all, rules))
        self._has_infos, self._own_rewards = has_infos(rules), getattr(rules, "own_rewards", False)
        self._slots = getattr(rules, "slots", None)
        self._no_results = dict.fromkeys(result_names(rules), 0.0)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    @property
    def max_cycles(self) -> int:
        """The most steps that a game takes."""
        return self.current_rules.max_steps  # type: ignore[no-any-return]

    @max_cycles.setter
    def max_cycles(self, steps: int) -> None:
        if hasattr(self.current_rules, "max_cycles"):
            self.rules = dataclasses.replace(self.current_rules, max_cycles=steps)
        else:  # PettingZoo's tests set a limit on every env; one that is never reached is harmless
            whole("max_cycles of a game of fixed length", steps, self.current_rules.max_steps)

    def as_vector(
        self, num_envs: int, autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    ) -> VectorGame:
        """The same game, batched."""
        return batched(self.current_rules, num_envs, autoreset_mode)

    def held_out(self) -> "ParallelGame | None":
        """The same game on data that is kept from training; None if it uses no data."""
        if not hasattr(self.current_rules, "held_out"):
            return None
        return ParallelGame(dataclasses.replace(self.current_rules, **self.current_rules.held_out))

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        # Made here and not in __init__, so that copies of a new env play different games.
        if seed is not None or self._noise is None or self._unpickled:
            rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
            self._noise, self._unpickled = Noise(self.current_rules.draw, rng), False
        self._state, self._last_actions = self.current_rules.start(*self._noise.take()), None
        self.agents = self.possible_agents[:]
        return self._observe(), self._infos(self._state, False)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Where one agent moves, only its action is needed, but all that are given are checked."""
        names = self.agents
        if not names:
            raise ResetNeeded("no game is running; call reset() before step()")
        played, cost = self._read(actions), 0.0
        if self._imperfect:
            played, cost = self._transmit(played)
        draws = self._noise.take() if self._draws_each_step else ()
        state, reward, over = self._step(self._state, played, *draws)
        if over:
            self.agents, self._last_actions = [], played
        else:
            self._state = state
        if self._own_rewards:
            rewards = dict(zip(names, (reward - cost if cost else reward).tolist(), strict=True))
        else:
            rewards = dict.fromkeys(names, float(reward) - cost)
        return (
            self._observe(),
            rewards,
            dict.fromkeys(names, True) if over else self._nobody.copy(),
            self._nobody.copy(),
            self._infos(state, over) if self._has_infos else {name: {} for name in names},
        )

    def _infos(self, state: State, over: bool) -> Infos:
        """The same keys at every step, since TorchRL makes its specs from those of a reset."""
        results = self._no_results
        if over and results:
            results = {key: float(value) for key, value in self.rules.results(state).items()}
        if self._slots is None:
            return {name: results.copy() for name in self.possible_agents}
        present, new = self._slots(state)
        if over:
            present = new = np.zeros_like(present)
        flags = zip(self.possible_agents, present.tolist(), new.tolist(), strict=True)
        return {name: {"present": here, "new_agent": came, **results} for name, here, came in flags}

    def _read(self, actions: Mapping[str, Any]) -> Any:
        """The mover's action, or else a tuple of everyone's."""
        counts = self.action_counts
        if type(actions) is not dict and not isinstance(actions, Mapping):
            raise TypeError(f"actions must be a dict from agent to action, got {actions!r}")
        for name, action in actions.items():
            if type(action) is not int or not 0 <= action < counts.get(name, 0):
                count = counts.get(name) or counts[one_of("agent", name, counts)]
                choice(action, count, f"the action of {name}")
        try:
            if self._mover is not None:
                return int(actions[self.possible_agents[self._mover(self._state)]])
            return tuple(int(actions[name]) for name in self.possible_agents)
        except KeyError as error:
            must = getattr(self.current_rules, "on_turn", "is to act")
            raise ValueError(f"{error.args[0]} {must}, but has no action in {actions}") from None

    def _transmit(self, played: Any) -> tuple[Any, float]:
        """The actions after the channel's noise, and what their messages cost."""
        actions = np.zeros(len(self.possible_agents), np.int64)
        acting: Any = slice(None) if self._mover is None else self._mover(self._state)
        actions[acting] = played
        present = True if self._slots is None else self._slots(self._state)[0]
        cost = float(self._alphabets.costs(actions * present).sum())
        if self._alphabets.channel.noise:
            actions = self._alphabets.garbled(actions, self._noise.rng)
        return tuple(actions.tolist()) if self._mover is None else actions.item(acting), cost

    def _observe(self) -> Observations:
        if self.render_mode == "human":
            self.render()
        rows = self._observe_all(self._state, None if self.agents else True)
        seen = {}
        for name, row in self._rows:  # quicker than a comprehension, before Python 3.12
            seen[name] = rows[row]
        return seen

    def _begun(self) -> State:
        if self._state is None:
            raise ResetNeeded("no game has begun; call reset() first")
        return self._state  # type: ignore[no-any-return]

    def state(self) -> NDArray[np.float32]:
        """The full state for a centralised critic; once the game is over, its last step's."""
        return full_state(self.current_rules, self._begun())

    def render(self) -> Any:
        return game_frame(self.render_mode, self.current_rules, self._begun(), self._last_actions)
