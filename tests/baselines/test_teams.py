"""The scripted teams, against the values that their games state."""

import numpy as np
import pytest
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.baselines import baseline, fitting
from metarl_envs import colour_digit_v0, lewis_v0, multi_step_digits_v0, switch_riddle_v0

GAMES = 4000


def played(name, env, rng):
    """The returns of games in the batched env."""
    team, games = baseline(name).team_for(env, rng), env.twin(GAMES)
    observations, total = games.reset(seed=1)[0], np.zeros(GAMES)
    memories = [team.start(agent)[np.zeros(GAMES, int)] for agent in range(2)]
    for _ in range(env.max_cycles):
        actions = np.zeros((GAMES, 2), int)
        for agent, size in enumerate(env.rules.observation_sizes):
            seen = observations[:, agent, :size]
            actions[:, agent], memories[agent] = team.respond(agent, memories[agent], seen)
        observations, rewards, *_ = games.step(actions)
        total += rewards
    return total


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
def test_digit_teams_earn_what_the_game_says(game, rng):
    env = game.parallel_env(split="test")
    for name, value in (("optimal", env.optimal_value), ("silent", env.silent_value)):
        returns = played(name, env, rng)
        assert returns.mean() == pytest.approx(float(value), abs=4 * returns.std() / GAMES**0.5)
    np.testing.assert_array_equal(  # it sends nothing, so it pays nothing
        played("silent", game.parallel_env(split="test", cost=5), rng), returns
    )


def test_a_random_team_guesses_by_chance(rng):
    assert played("random", lewis_v0.parallel_env(), rng).mean() == pytest.approx(1 / 8, abs=0.02)


def test_teams_play_only_the_games_that_they_know():
    assert fitting(lewis_v0.parallel_env()) == ["random", "silent", "optimal"]
    assert fitting(colour_digit_v0.parallel_env(noise=0.1)) == ["random", "silent"]
    assert fitting(switch_riddle_v0.parallel_env()) == ["random", "last-day", "best-known"]
    assert fitting(BaseParallelWrapper(lewis_v0.parallel_env())) == ["random"]
