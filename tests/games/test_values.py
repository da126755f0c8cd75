"""Exact values, against closed forms, brute force and the envs' own play."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from metarl_agents.measures import Memoryless, returns
from metarl_agents.riddle.baselines import LastDay
from metarl_agents.riddle.tree import DAY, SWITCH, TELL, VISITS, Split, Tree
from metarl_envs import SwitchRules, exact, lewis_v0, switch_riddle_v0
from metarl_envs.adapters.game_parallel import ParallelGame
from metarl_envs.games.values import enumerated_value

ECHO = Memoryless(lambda agent, seen: seen.argmax(axis=1))


def counting_team(rules):
    """Optimal for three: the second newcomer turns the switch on, and the third tells."""
    newcomer = Split(SWITCH, 0, TELL, Split(DAY, 1, 2, 0))
    return Tree(Split(VISITS, 1, Split(SWITCH, 0, 2, 0), newcomer), rules)


def test_the_general_enumeration_agrees_with_the_riddles_own():
    rules = SwitchRules(3)
    assert enumerated_value(counting_team(rules), rules) == Fraction(540, 729)
    assert enumerated_value(LastDay(rules), rules) == Fraction(351, 729)


def test_noise_and_cost_compound_along_a_relay(relay):
    assert ParallelGame(relay()).exact_value(ECHO) == 1
    intact = 0.8**2
    noisy = ParallelGame(relay(noise=0.2)).exact_value(ECHO)
    assert noisy == pytest.approx(intact + (1 - intact) / 3)
    # Two numbers in three cost: the first agent sends at three steps, and the second at two.
    assert ParallelGame(relay(cost=0.1)).exact_value(ECHO) == pytest.approx(1 - 0.1 * 5 * 2 / 3)


@pytest.mark.parametrize("arguments", [{"noise": 0.3}, {"cost": 0.2}, {"noise": 0.2, "cost": 0.1}])
def test_a_noisy_or_costly_riddle_plays_at_its_exact_value(arguments):
    env = switch_riddle_v0.parallel_env(**arguments)
    team = counting_team(env.rules)
    value, played = env.exact_value(team), returns(team, env, 20_000)
    assert value < 540 / 729 - 0.1
    assert abs(played.mean() - value) < 4 * played.std() / len(played) ** 0.5
    assert exact.team_value(team, env.rules).mean == value


def test_a_switch_that_is_all_noise_does_not_touch_a_silent_team():
    rules = SwitchRules(3, noise=1)
    assert exact.team_value(LastDay(rules), rules).mean == pytest.approx(351 / 729)


def test_what_cannot_be_enumerated_says_so_at_once():
    rules = SwitchRules(4, noise=0.1)
    assert ParallelGame(rules).exact_value(LastDay(rules)) is None
    with pytest.raises(ValueError, match="too many games"):
        exact.team_value(LastDay(rules), rules)
    with pytest.raises(ValueError, match="without noise and cost"):
        exact.play(LastDay(rules), replace(rules, noise=0, cost=1), np.zeros((1, 10), int))


def best_code(objects, size, length, noise, cost):
    """By trying every code, each with its best decoder."""
    words = np.array(list(itertools.product(range(size), repeat=length)))
    heard = ((1 - noise) * (words[:, None] == words) + noise / size).prod(axis=2)
    return max(
        (heard[code,].max(axis=0).sum() - cost * np.count_nonzero(words[code,])) / objects
        for code in itertools.product(range(len(words)), repeat=objects)
    )


@pytest.mark.parametrize(
    "game",
    [
        (4, 3, 1, 0, 0),
        (3, 2, 2, 0, 0),
        (3, 4, 1, 0.3, 0),
        (4, 3, 1, 0.3, 0.2),
        (3, 3, 1, 0.6, 0.5),
        (4, 2, 2, 0, 0.6),
        (3, 2, 2, 0, 0.2),
        (5, 2, 2, 0.3, 0),
    ],
)
def test_the_optimum_of_lewis_is_that_of_the_best_code(game):
    names = "num_objects", "num_messages", "length", "noise", "cost"
    env = lewis_v0.parallel_env(**dict(zip(names, game, strict=True)))
    assert env.optimal_value == pytest.approx(best_code(*game))


def test_scripted_lewis_teams_reach_the_optimum_and_the_silent_value():
    env = lewis_v0.parallel_env(num_objects=8, num_messages=5)
    folded = Memoryless(lambda agent, seen: seen[:, : 5 if agent else 8].argmax(axis=1) % 5)
    assert env.exact_value(folded) == env.optimal_value == Fraction(5, 8)
    assert env.exact_value(Memoryless(lambda _, seen: [0] * len(seen))) == env.silent_value
    assert lewis_v0.parallel_env(length=2, noise=0.1).optimal_value is None
    with pytest.raises(ValueError, match=r"sender_0: .* from 0 to 4, got 7"):
        env.exact_value(ECHO)
