"""The scripted teams, against the values that their games state."""

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.baselines import baseline, fitting
from metarl_agents.rl.games import Games
from metarl_agents.rl.players import play_games
from metarl_envs import (
    attributes_v0,
    colour_digit_v0,
    levers_v0,
    lewis_v0,
    multi_step_digits_v0,
    predator_prey_v0,
    switch_riddle_v0,
    tiny_hanabi_v0,
    traffic_junction_v0,
)


def play(name, env, count=4000):
    team = baseline(name).team_for(env, np.random.default_rng(0))
    games = Games(env, count, state=name == "all-seeing", info_keys=["success"])
    return play_games(team, games, np.random.default_rng(1))


def assert_near(samples, value):
    assert abs(samples.mean() - float(value)) <= 4 * samples.std() / len(samples) ** 0.5


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"num_objects": 11, "num_messages": 2, "length": 3},
        {"num_objects": 5, "num_messages": 3, "length": 2},
        {"num_messages": 1, "length": 2},
        {"num_objects": 9, "num_messages": 3, "length": 2, "cost": 0.6},
        {"num_objects": 4, "noise": 0.2, "cost": 0.1},
        {"num_objects": 4, "num_messages": 2, "length": 2, "noise": 0.3},
    ],
)
def test_lewis_teams_are_worth_exactly_what_the_game_says(arguments, rng):
    env = lewis_v0.parallel_env(**arguments)
    for name, value in (("optimal", env.optimal_value), ("silent", env.silent_value)):
        assert env.exact_value(baseline(name).team_for(env, rng)) == pytest.approx(value)


@pytest.mark.parametrize("game", [colour_digit_v0, multi_step_digits_v0])
def test_digit_teams_earn_what_the_game_says(game):
    env = game.parallel_env(split="test")
    for name, value in (("optimal", env.optimal_value), ("silent", env.silent_value)):
        assert_near(returns := play(name, env).returns, value)
    np.testing.assert_array_equal(  # it sends nothing, so it pays nothing
        play("silent", game.parallel_env(split="test", cost=5)).returns, returns
    )


@pytest.mark.parametrize(
    "env",
    [
        tiny_hanabi_v0.parallel_env(),
        attributes_v0.parallel_env(),
        attributes_v0.parallel_env(split="test", attributes=2, values=5, num_messages=2, length=6),
        attributes_v0.parallel_env(split="all", num_messages=4096, length=9),
    ],
)
def test_teams_of_small_games_are_worth_exactly_what_the_game_says(env, rng):
    for name, value in (("optimal", env.optimal_value), ("silent", env.silent_value)):
        assert float(env.exact_value(baseline(name).team_for(env, rng))) == pytest.approx(value)
    assert play("all-seeing", env, 100).returns == pytest.approx(env.optimal_value)


@pytest.mark.parametrize(
    ("game", "value"),
    [(lewis_v0, 1 / 8), (levers_v0, 0.5904), (tiny_hanabi_v0, 134 / 36), (attributes_v0, 1 / 4)],
)
def test_a_random_team_guesses_by_chance(game, value):
    assert_near(play("random", game.parallel_env()).returns, value)


@pytest.mark.parametrize("pool", [7, 20])
def test_lever_teams_earn_what_the_game_says(pool):
    env = levers_v0.parallel_env(pool=pool)
    assert_near(play("silent", env).returns, env.silent_value)
    assert set(play("all-seeing", env, 100).returns) == {1}


@pytest.mark.parametrize("level", ["easy", "medium", "hard"])
def test_cars_that_see_everything_neither_crash_nor_jam(level):
    env = traffic_junction_v0.parallel_env(level=level)
    directed = play("all-seeing", env, 100)
    assert directed.last_info("success").all()
    assert directed.returns.min() > {"easy": -1, "medium": -3, "hard": -5}[level]


def test_silent_cars_always_go():
    assert_near(play("silent", traffic_junction_v0.parallel_env()).last_info("success"), 0.292)


@pytest.mark.parametrize(("level", "success"), [("easy", 0.6), ("medium", 0.85)])
def test_predators_who_see_everything_meet_the_bound_and_silent_ones_mostly_find_the_prey(
    level, success
):
    env = predator_prey_v0.parallel_env(level=level)
    assert_near(play("all-seeing", env).returns, env.optimal_value)
    assert play("silent", env, 200).last_info("success").mean() > success


def test_teams_play_only_the_games_that_they_know():
    assert fitting(lewis_v0.parallel_env()) == ["random", "silent", "optimal"]
    assert fitting(colour_digit_v0.parallel_env(noise=0.1)) == ["random", "silent"]
    assert fitting(levers_v0.parallel_env()) == ["random", "silent", "all-seeing"]
    riddle = switch_riddle_v0.parallel_env
    assert fitting(riddle()) == ["random", "last-day", "parity", "best-known"]
    assert fitting(riddle(num_agents=5)) == ["random", "last-day", "parity"]
    assert fitting(riddle(message_bits=0)) == ["random", "last-day", "best-known"]
    assert fitting(BaseParallelWrapper(lewis_v0.parallel_env())) == ["random"]
