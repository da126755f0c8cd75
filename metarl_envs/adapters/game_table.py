"""A small turn-taking game, batched as look-ups in a table of all its states.

A batch of 32 games spends its time calling NumPy, not in it. The table takes the place of the
rules' arithmetic and of autoreset's masks, which cuts the calls of a step to about a dozen. It is
filled by the rules themselves and reads the same draws, so it plays exactly as `VectorGame` does.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from metarl_envs.actions import choices
from metarl_envs.adapters.autoreset import Mask, Observations
from metarl_envs.adapters.game_vector import VectorGame
from metarl_envs.checks import whole
from metarl_envs.games.protocol import State, alphabets_of, has_infos, is_hashable, observe_all
from metarl_envs.limits import MAX_LANES

_MOST_MOVES, _MOST_STEPS, _MOST_OBSERVED = 2**17, 64, 2**19
_LARGEST_BATCH = 150_000
"""Numbers in a step's observations. Past this the rules' narrow integers are as quick."""
_OVER = 0
"""The number of the state of a game that awaits its reset."""

Indices = NDArray[np.intp]


class Table(NamedTuple):
    states: State
    """Each part is (states,)."""
    starts: Indices
    """(draws,)"""
    following: Indices
    """(draws, actions, states): the next state."""
    rewards: NDArray[np.float64]
    """(draws, actions, states)"""


@functools.lru_cache(maxsize=8)
def tabulate(rules: Any) -> Table | None:
    """Every state that can be reached, breadth first; None if they are too many."""
    (draws,), actions = rules.outcomes(), rules.action_counts[0]
    first = rules.start(draws)
    types, moves = [part.dtype for part in first], len(draws) * actions
    observed = len(rules.agents) * max(rules.observation_sizes)
    most = min(_MOST_MOVES // moves, _MOST_OBSERVED // observed)
    numbers: dict[tuple[Any, ...], int] = {}

    def number(state: State) -> Indices:
        rows = zip(*(part.tolist() for part in state), strict=True)
        return np.array([numbers.setdefault(row, len(numbers) + 1) for row in rows], np.intp)

    def parts(rows: list[tuple[Any, ...]]) -> State:
        return tuple(map(np.array, zip(*rows, strict=True), types))

    starts, done = number(first), 0
    following = [starts[:, None, None].repeat(actions, axis=1)]  # any action begins a new game
    rewards = [np.zeros(following[0].shape)]
    while done < len(numbers):
        if len(numbers) > most:
            return None
        newest, done = parts(list(numbers)[done:]), len(numbers)
        shape = len(draws), actions, len(newest[0])
        draw, action, row = np.indices(shape).reshape(3, -1)
        played = action.astype(getattr(rules, "dtype", np.int64))
        after, paid, over = rules.step(tuple(part[row] for part in newest), played, draws[draw])
        reached = np.full(len(row), _OVER, np.intp)
        reached[~over] = number(tuple(part[~over] for part in after))
        following.append(reached.reshape(shape))
        rewards.append(paid.reshape(shape))
    states = parts([next(iter(numbers)), *numbers])  # any state serves for a game that is over
    return Table(states, starts, np.dstack(following), np.dstack(rewards))


def batched(
    rules: Any,
    num_envs: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    render_mode: str | None = None,
) -> VectorGame:
    """The quicker of a game's two batched forms, for rules that have passed `checked_game`."""
    observed = len(rules.agents) * max(rules.observation_sizes)
    small = whole("num_envs", num_envs, 1, MAX_LANES) * observed <= _LARGEST_BATCH
    tabled = small and _takes_turns_by_lot(rules) and tabulate(rules) is not None
    return (TabledGame if tabled else VectorGame)(rules, num_envs, autoreset_mode, render_mode)


def _takes_turns_by_lot(rules: Any) -> bool:
    """Whether a step is one agent's action and one draw from 0, 1, 2, ..., over a clear channel."""
    needs = ("mover", "outcomes", "restart", "draws_each_step")
    if not (all(getattr(rules, name, None) for name in needs) and is_hashable(rules)):
        return False
    channel, outcomes = alphabets_of(rules).channel, rules.outcomes()
    return (
        not (channel.noise or channel.cost or has_infos(rules))
        and rules.max_steps <= _MOST_STEPS
        and len(set(rules.action_counts)) == 1
        and np.array_equal(outcomes, [np.arange(len(outcomes[0]))])
    )


class TabledGame(VectorGame):
    """A lane's state is a number, and a move is `(draw * actions + action) * states + state`."""

    def __init__(self, rules: Any, *arguments: Any) -> None:
        super().__init__(rules, *arguments)
        table = tabulate(rules)
        assert table is not None
        self._states, self._starts = table.states, table.starts
        _, actions, self._count = table.following.shape
        self._draw = functools.partial(_scaled_draws, rules, actions * self._count)
        over, following = table.following == _OVER, table.following
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            following = np.where(over, table.starts[:, None, None], following)
        self._following, self._over = following.ravel(), over.ravel()
        self._rewards = table.rewards.ravel()
        self._movers = np.asarray(rules.mover(table.states), np.intp)
        self._observations = observe_all(rules, table.states, np.arange(self._count) == _OVER)
        self._stride = np.array(self._count, np.intp)  # an array, which NumPy need not convert
        self._numbers = self._moves = np.zeros(self.num_envs, np.intp)
        self._plain = self.autoreset_mode is AutoresetMode.NEXT_STEP

    def step(self, actions: Any) -> tuple[Observations, Any, Mask, Mask, dict[str, Any]]:
        if self._noise is None or self._ended is not None:
            return super().step(actions)  # which raises the error
        movers = self._movers.take(self._numbers)
        movers += self._first_rows
        moves = choices(actions, self._most, self._shape).take(movers)
        moves *= self._stride
        moves += self._numbers
        moves += self._noise.take()[0]
        self._moves, self._numbers = moves, self._following.take(moves)
        over, info = self._over.take(moves), {}
        if not self._plain and np.count_nonzero(over):
            if self.autoreset_mode is AutoresetMode.SAME_STEP:
                info = {
                    "final_obs": self._observe_ended(),
                    "_final_obs": over.copy(),
                    "final_info": {},
                    "_final_info": over.copy(),
                }
            else:
                self._ended = over.copy()
        return self._shown(), self._rewards.take(moves), over, self._no_lanes.copy(), info

    def _begin(self, kept: Mask) -> None:
        draws = self._noise.take()[0] // (self._most * self._count)
        self._numbers = np.where(kept, self._numbers, self._starts[draws])

    def _observe(self) -> Observations:
        return self._observations.take(self._numbers, 0)

    def _last_seen(self) -> tuple[State, Mask, Any]:
        over, (action, before) = self._numbers == _OVER, np.divmod(self._moves, self._count)
        shown = np.where(over, before, self._numbers)
        return tuple(part[shown] for part in self._states), over, action % self._most


def _scaled_draws(
    rules: Any, scale: int, rng: np.random.Generator, shape: tuple[int, ...]
) -> tuple[Indices]:
    return (np.multiply(rules.draw(rng, shape)[0], scale, dtype=np.intp),)
