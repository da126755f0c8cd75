"""The value of a deterministic team, over all visit sequences or a sample of them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metarl_envs.actions import choices
from metarl_envs.checks import fits, whole
from metarl_envs.games.values import Strategy as Strategy
from metarl_envs.games.values import enumerated_value
from metarl_envs.intervals import mean_of
from metarl_envs.limits import MAX_ENUMERATED
from metarl_envs.streams import generator
from metarl_envs.tasks.records import Floats

if TYPE_CHECKING:
    from metarl_envs.games.switch.rules import State, SwitchRules

Indices = NDArray[np.intp]
_SAMPLED_AT_ONCE = 2**14


@dataclass(frozen=True)
class TeamValue:
    """Expected reward. If it was enumerated, `exact` holds it and the interval is a point."""

    mean: float
    ci95: tuple[float, float]
    exact: Fraction | None


def oracle_value(rules: SwitchRules) -> Fraction:
    """The chance that all visit in time."""
    return rules.optimal_value


def enumerable(rules: SwitchRules) -> bool:
    """Whether all the visit sequences are few enough to go through."""
    return bool(rules.num_agents**rules.days <= MAX_ENUMERATED)


def team_value(
    strategy: Strategy, rules: SwitchRules, samples: int = 100_000, seed: int = 0
) -> TeamValue:
    """Exact up to `MAX_ENUMERATED` visit sequences; past that, the mean of `samples` games."""
    n, count = rules.num_agents, whole("samples", samples, 2)
    if rules.noise or rules.cost:
        value = enumerated_value(strategy, rules)
        if value is None:
            raise ValueError(
                "with noise or cost, this riddle has too many games to enumerate; "
                "metarl_agents.measures.returns samples them"
            )
        return TeamValue(float(value), (float(value), float(value)), Fraction(value))
    if enumerable(rules):
        endings = _endings(strategy, rules)
        exact = sum((Fraction(int(end.rewards.sum()), n**end.day) for end in endings), Fraction())
        return TeamValue(float(exact), (float(exact), float(exact)), exact)
    fits("the sampled games", count)
    fits("one batch of sampled visits (lower samples)", min(count, _SAMPLED_AT_ONCE) * rules.days)
    rng, rewards = generator(seed, "scored visits"), np.empty(count)
    for part in np.array_split(rewards, math.ceil(count / _SAMPLED_AT_ONCE)):
        part[:] = play(strategy, rules, *rules.draw(rng, (len(part), rules.days)))
    return TeamValue(*mean_of(rewards), None)


def play(strategy: Strategy, rules: SwitchRules, visits: ArrayLike) -> Floats:
    """The reward (games,) of each visit sequence (games, days)."""
    given = np.asarray(visits)
    if given.dtype.kind not in "iu" or given.ndim != 2 or given.shape[1] != rules.days:
        raise ValueError(
            f"visits must be integers of shape (games, {rules.days}), "
            f"got {given.dtype} of shape {given.shape}"
        )
    for extreme in (given.min(initial=0), given.max(initial=0)):
        whole("each visitor", int(extreme), 0, rules.num_agents - 1)
    rewards = np.zeros(len(given))
    for end in _endings(strategy, rules, given.astype(rules.dtype, copy=False)):
        rewards[end.games] = end.rewards
    return rewards


def losing_visits(strategy: Strategy, rules: SwitchRules, limit: int = 10) -> list[tuple[int, ...]]:
    """The shortest visit sequences on which the team tells too early, or misses a sure win."""
    limit = whole("limit", limit, 0)
    if not enumerable(rules):
        raise ValueError(
            f"{rules.num_agents}^{rules.days} visit sequences are too many to list; "
            f"the limit is {MAX_ENUMERATED:,}"
        )
    losses: list[tuple[int, ...]] = []
    for end in _endings(strategy, rules):
        lost = end.games[(end.rewards < 0) | ((end.rewards == 0) & end.complete)]
        digits = np.unravel_index(lost[: limit - len(losses)], (rules.num_agents,) * end.day)
        losses += map(tuple, np.transpose(digits).tolist())
    return losses


class _Ending(NamedTuple):
    """The games that end on a day."""

    day: int
    games: Indices
    rewards: Floats
    complete: NDArray[np.bool_]  # whether everyone had been in the room


def _endings(
    strategy: Strategy, rules: SwitchRules, visits: NDArray[Any] | None = None
) -> Iterator[_Ending]:
    """Play the rows of `visits` or, without them, the tree of all visit sequences.

    In the tree, a game is a prefix, numbered by reading its visitors as digits in base n.
    """
    if rules.noise or rules.cost:
        raise ValueError(f"visit sequences are played without noise and cost, got {rules}")
    n = rules.num_agents
    games = np.arange(1 if visits is None else len(visits))
    past = rules.start(np.zeros(len(games), rules.dtype))[:-1]
    memories = [strategy.start(prisoner) for prisoner in range(n)]
    histories = np.zeros((n, len(games)), np.int32)  # each game's row in each prisoner's memory
    for day in range(rules.days):
        if not len(games):
            return
        if visits is None:
            occupants = np.tile(np.arange(n, dtype=rules.dtype), len(games))
            games = (games[:, None] * n + np.arange(n)).ravel()
            histories = histories.repeat(n, axis=1)
            state: Any = (*(part.repeat(n) for part in past), occupants)
        else:
            state = (*past, visits[games, day])
        actions = np.zeros(len(games), rules.dtype)
        for prisoner in range(n):
            answers, memories[prisoner], histories[prisoner] = _ask(
                strategy, rules, prisoner, memories[prisoner], histories[prisoner], state
            )
            actions += answers.take(histories[prisoner]) * (state[-1] == prisoner)
        (days, visited, switch, _), rewards, over = rules.step(state, actions, 0)
        yield _Ending(day + 1, games[over], rewards[over], visited[over] == rules.everyone)
        on = np.flatnonzero(~over)
        games, histories, past = games[on], histories[:, on], (days[on], visited[on], switch[on])


def _ask(
    strategy: Strategy,
    rules: SwitchRules,
    prisoner: int,
    memory: Any,
    histories: NDArray[np.int32],
    state: State,
) -> tuple[NDArray[Any], Any, NDArray[np.int32]]:
    """Extend one prisoner's histories by today's sight: actions, memory, and each game's row."""
    sights = 1 + rules.num_messages
    keys = histories.astype(np.intp) * sights + rules.sight(state, prisoner).astype(np.intp)
    example = np.full(keys.max() + 1, -1, np.int32)  # a game with each key; this avoids a sort
    example[keys] = np.arange(len(keys), dtype=np.int32)
    distinct = np.flatnonzero(example >= 0)
    seen: Any = tuple(part[example[distinct]] for part in state)
    answers, memory = strategy.respond(
        prisoner, memory[distinct // sights], rules.observe(seen, prisoner)
    )
    try:
        answers = choices(answers, rules.num_choices, distinct.shape)
    except ValueError as error:
        raise ValueError(f"prisoner_{prisoner} on day {state[0][0] + 1}: {error}") from None
    example[distinct] = np.arange(len(distinct), dtype=np.int32)
    return answers.astype(rules.dtype), memory, example.take(keys)
