"""What the adapters need from the rules of a cooperative game, and what they make of it."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from metarl_envs.arrays import Array, astype, concatenate, namespace
from metarl_envs.arrays import one_hot as one_hot
from metarl_envs.games.channel import Alphabets, Channel

PerGame = Any
"""A Python scalar in a single env; an array of shape (games,) in a batched one.

A NumPy batch of one is about ten times slower than Python scalars, so rules are written in the
operations of `metarl_envs.arrays`, which serve both. Mind that `~True == -2`.
"""

State = tuple[PerGame, ...]
"""Any part but the first may be a stack of numbers: (cars,) in a single env, else (cars, games).

With the games on its last axis, a stack broadcasts against the other parts.
"""

Observations = NDArray[np.float32]


class Game(Protocol):
    """The rules of a game: a frozen dataclass whose fields are the env's arguments.

    All of these are optional:

    channel                 a `Channel`; the adapters apply its noise and cost
    optimal_value           the best expected return, and
    silent_value            the best without messages; None where unknown
    floor_value             the return that training scores as 0; by default uniform play's
    outcomes()              every value of `draw`, all equally likely; gives exact scores
    draws_each_step         if true, `step` also gets fresh draws, after the actions
    mover(state)            the one agent whose action counts; `step` then gets that action alone
    observation_range       (low, high); by default unbounded
    full_state(state)       (..., size) for a centralised critic; by default all observations
    scene(state, actions)   has `text()` and `picture()`; `actions` ended the game, or are None
    held_out                the arguments that give the game on data that is kept from training
    meanings(agent, observations)   name → (rows,) labels of what the agent sees, for measures
    own_rewards             if true, `step` gives a stack of rewards, one for each agent
    slots(state)            two stacks: whether each agent is present, and whether it has just come
    results(state)          name → number, such as `success`, in the state that the last step gave
    anonymous               if true, a team must not tell its members their places in `agents`

    and these are for speed, with results equal to the plain ones:

    exact_value(strategy)       a team's value, or None to leave it to `outcomes`
    dtype                       the integer type in which `step` gets batched actions
    observe_all(state, over)    every agent's observation, zeros where the game is `over`
    restart(state, kept)        new games in all lanes but `kept`, from the last step's draws; a
                                game that has it must bear being stepped past its end
    """

    @property
    def agents(self) -> Sequence[str]: ...

    @property
    def observation_sizes(self) -> Sequence[int]: ...

    @property
    def action_counts(self) -> Sequence[int]: ...

    @property
    def max_steps(self) -> int:
        """No game lasts longer."""

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
        """Random numbers for `start`: at least one array, each of a shape that begins so."""

    def start(self, *draws: PerGame) -> State: ...

    def step(self, state: Any, actions: Any, /) -> tuple[State, PerGame, PerGame]:
        """The next state, the team's reward and whether the game is over; one action an agent."""

    def observe(self, state: Any, agent: int, /) -> Observations:
        """(size,) or (games, size)."""


REQUIRED = (
    "agents",
    "observation_sizes",
    "action_counts",
    "max_steps",
    "draw",
    "start",
    "step",
    "observe",
)


def checked_game(game: Any) -> Any:
    """Refuse rules that lack a part, before they fail somewhere inside a step."""
    if isinstance(game, type):
        raise TypeError(f"a game is an instance of its rules: call {game.__name__}() first")
    if missing := [name for name in REQUIRED if not hasattr(game, name)]:
        raise TypeError(f"{type(game).__name__} is not a game: it has no {', '.join(missing)}")
    for name in ("observation_sizes", "action_counts"):
        if np.shape(getattr(game, name)) != (len(game.agents),):
            raise ValueError(
                f"{name} must have one number for each of {len(game.agents)} agents, "
                f"got {getattr(game, name)!r}"
            )
    draws = game.draw(np.random.default_rng(0), (7,))
    if not (isinstance(draws, tuple) and {np.shape(part)[:1] for part in draws} == {(7,)}):
        raise ValueError(f"draw(rng, (7,)) must give a tuple of arrays of length 7, got {draws}")
    state = game.start(*draws)
    shapes = [np.shape(part) for part in state] if isinstance(state, tuple) else []
    if not shapes or len(shapes[0]) > 1 or not {shape[-1:] for shape in shapes} <= {(), (7,)}:
        raise ValueError(
            "a state is a tuple of one number a game or, after the first, of stacks with the games "
            f"on their last axis; seven games started as {state}"
        )
    for agent in range(len(game.agents)):
        observation(game, per_game(state, 7), agent)
    return game


def is_hashable(game: Game) -> bool:
    """Whether what is worked out from these rules can be kept for equal ones."""
    try:
        hash(game)
    except TypeError:
        return False
    return hasattr(game, "__dataclass_params__") and bool(game.__dataclass_params__.frozen)


def alphabets_of(game: Game) -> Alphabets:
    channel = getattr(game, "channel", None) or Channel({})
    return Alphabets(channel, game.agents, game.action_counts)


def has_infos(game: Game) -> bool:
    """Whether a step has more to tell than the team's reward."""
    return any(getattr(game, name, None) for name in ("own_rewards", "slots", "results"))


def stacked(parts: Sequence[PerGame]) -> Array:
    """Numbers of one shape, such as a step's actions, as a stack."""
    return namespace(parts[0]).asarray(parts)


def draw_distinct(rng: Any, shape: tuple[int, ...], count: int, among: int) -> tuple[Array, ...]:
    """`count` different numbers below `among`, every sequence of them equally likely.

    Number i is drawn from those that are left, and then steps over each earlier one.
    """
    numbers = [rng.integers(among - earlier, size=shape) for earlier in range(count)]
    for i in reversed(range(count - 1)):
        numbers[i + 1 :] = [later + (later >= numbers[i]) for later in numbers[i + 1 :]]
    return tuple(numbers)


def observation(game: Game, state: State, agent: int) -> Observations:
    """([games,] size), even where the rules give one row for all games."""
    seen = astype(game.observe(state, agent), np.float32)
    size = game.observation_sizes[agent]
    if seen.shape[-1:] != (size,):
        raise ValueError(
            f"observe gave {game.agents[agent]} shape {seen.shape}, "
            f"but observation_sizes says {size}"
        )
    return namespace(seen).broadcast_to(seen, (*np.shape(state[0]), size))  # type: ignore[no-any-return]


def observe_all(game: Game, state: State, over: PerGame = None) -> Observations:
    """([games,] agents, largest size), padded with zeros; all zeros in a game that is `over`."""
    sizes = game.observation_sizes
    rows = np.zeros((*np.shape(state[0])[:1], len(sizes), max(sizes)), np.float32)
    for agent, size in enumerate(sizes):
        rows[..., agent, :size] = game.observe(state, agent)
    if over is not None:
        rows[over] = 0
    return rows


def full_state(game: Game, state: State) -> Observations:
    """The game's own, or else all observations side by side."""
    if hasattr(game, "full_state"):
        return astype(game.full_state(state), np.float32)  # type: ignore[no-any-return]
    return concatenate([observation(game, state, agent) for agent in range(len(game.agents))])  # type: ignore[no-any-return]


def per_game(state: State, count: int) -> State:
    """`state` with a part of shape (count,) wherever the rules gave one number for all games."""
    return tuple(part if np.ndim(part) else np.full(count, part) for part in state)
