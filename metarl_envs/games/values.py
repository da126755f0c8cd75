"""The exact value of a deterministic team in any small game, by playing every game there is."""

import math
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from metarl_envs.actions import choices
from metarl_envs.games.channel import Alphabets, Indices
from metarl_envs.games.protocol import State, alphabets_of, per_game
from metarl_envs.limits import MAX_ENUMERATED

_MOST_OBSERVED = 2**25
"""Numbers in one agent's observations of all the games."""


class Strategy(Protocol):
    """A deterministic team. It is asked once for each distinct history of each agent.

    A memory has one row for each history, and is anything that an integer array can index.
    """

    def start(self, agent: int, /) -> Any:
        """The memory, of one row, before the first step."""

    def respond(
        self, agent: int, memory: Any, observations: NDArray[np.float32], /
    ) -> tuple[NDArray[Any], Any]:
        """This step's actions (rows,) and the new memory, given observations (rows, size)."""


class _Games(NamedTuple):
    """Every way that the game can have gone so far, a row each."""

    state: State
    histories: Indices
    """(games, agents): each game's row in each agent's memory."""
    actions: Indices
    """(games, agents)"""
    weights: NDArray[np.float64]
    """The chance of what the channel's noise did."""

    def rows(self, index: NDArray[Any]) -> "_Games":
        state = tuple(part[..., index] for part in self.state)
        return _Games(state, *(part[index] for part in self[1:]))


def count_games(game: Any) -> float:
    """At most how many ways a game can go for one deterministic team."""
    if not hasattr(game, "outcomes"):
        return math.inf
    alphabets, outcomes = alphabets_of(game), len(game.outcomes()[0])
    branches = outcomes if getattr(game, "draws_each_step", False) else 1
    if alphabets.channel.noise:
        sizes = alphabets.num_messages.tolist()
        branches *= max(sizes) if hasattr(game, "mover") else math.prod(sizes)
    return outcomes * branches ** min(game.max_steps, 64)  # type: ignore[no-any-return]


def exact_value(strategy: Strategy, game: Any) -> Fraction | float | None:
    """The expected return: a fraction without noise and cost; None if the game is too large."""
    quick = game.exact_value(strategy) if hasattr(game, "exact_value") else None
    return enumerated_value(strategy, game) if quick is None else quick


def enumerated_value(strategy: Strategy, game: Any) -> Fraction | float | None:
    most = count_games(game)
    if most > MAX_ENUMERATED or most * max(game.observation_sizes) > _MOST_OBSERVED:
        return None
    alphabets, outcomes, agents = alphabets_of(game), game.outcomes(), range(len(game.agents))
    count = len(outcomes[0])
    nothing = np.zeros((count, len(agents)), np.int64)
    games = _Games(per_game(game.start(*outcomes), count), nothing, nothing.copy(), np.ones(count))
    memories = [strategy.start(agent) for agent in agents]
    total, share = Fraction(), Fraction(1, count)  # share: the chance of each sequence of draws
    for _ in range(game.max_steps):
        for agent in agents:
            memories[agent] = _ask(strategy, game, agent, memories[agent], games)
        costs = alphabets.costs(games.actions) * _acting(game, games)
        total -= share * Fraction(games.weights @ costs.sum(axis=1))
        games, draws = _garble(game, alphabets, games), ()
        if getattr(game, "draws_each_step", False):
            index, outcome = np.divmod(np.arange(len(games.weights) * count), count)
            games, share = games.rows(index), share / count
            draws = tuple(part[outcome] for part in outcomes)
        played: Any = tuple(games.actions.T)
        if hasattr(game, "mover"):
            played = games.actions[_acting(game, games)].astype(getattr(game, "dtype", np.int64))
        state, rewards, over = game.step(games.state, played, *draws)
        payees = len(agents) if getattr(game, "own_rewards", False) else 1
        total += share * Fraction((games.weights * rewards).sum()) / payees
        running = np.flatnonzero(~np.full(len(games.weights), over, np.bool_))
        if not len(running):
            return float(total) if alphabets.channel.noise or alphabets.channel.cost else total
        games = games._replace(state=per_game(state, len(games.weights))).rows(running)
    raise ValueError(f"{type(game).__name__} is not over after max_steps={game.max_steps} steps")


def _ask(strategy: Strategy, game: Any, agent: int, memory: Any, games: _Games) -> Any:
    """Extend one agent's histories by what it sees, fill in its actions, and give its memory."""
    shape = len(games.weights), game.observation_sizes[agent]
    seen = np.broadcast_to(np.asarray(game.observe(games.state, agent), np.float32), shape)
    past = games.histories[:, agent]
    keys = np.column_stack([past.astype(np.int32), seen.view(np.int32)])
    whole_rows = np.ascontiguousarray(keys).view(f"V{keys.shape[1] * 4}").ravel()
    _, first, rows = np.unique(whole_rows, return_index=True, return_inverse=True)
    answers, memory = strategy.respond(agent, memory[past[first]], seen[first])
    try:
        answers = choices(answers, game.action_counts[agent], first.shape)
    except ValueError as error:
        raise ValueError(f"{game.agents[agent]}: {error}") from None
    games.histories[:, agent], games.actions[:, agent] = rows, answers[rows]
    return memory


def _acting(game: Any, games: _Games) -> NDArray[np.bool_]:
    """(games, agents): whose actions count."""
    if hasattr(game, "mover"):
        movers = np.full(len(games.weights), game.mover(games.state))
        return np.equal.outer(movers, np.arange(len(game.agents)))  # type: ignore[no-any-return]
    present = game.slots(games.state)[0].T if hasattr(game, "slots") else True
    return np.full(games.actions.shape, present)


def _garble(game: Any, alphabets: Alphabets, games: _Games) -> _Games:
    """Branch each game on every message that the noise can deliver."""
    noise = alphabets.channel.noise
    for agent, size in enumerate(alphabets.num_messages.tolist()):
        if size == 1 or not noise:
            continue
        sent = alphabets.messages(games.actions)[:, agent]
        chance = noise * _acting(game, games)[:, agent, None]
        chances = chance / size + (1 - chance) * np.equal.outer(sent, np.arange(size))
        index, heard = np.nonzero(chances)
        games = games.rows(index)
        games.actions[:, agent] += (heard - sent[index]) * alphabets.num_actions[agent]
        games.weights[:] *= chances[index, heard]
    return games
