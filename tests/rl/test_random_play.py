"""What a score counts from."""

import pytest

from metarl_agents.rl.games import Games
from metarl_agents.rl.random_play import random_return
from metarl_envs import levers_v0, lewis_v0, switch_riddle_v0
from metarl_envs.wrappers import AddChannel


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (lewis_v0.parallel_env(), 1 / 8),
        (AddChannel(levers_v0.parallel_env(pool=20), 2), (5 * (1 - 0.8**5) - 1) / 4),
        (switch_riddle_v0.parallel_env(), 0),
    ],
)
def test_random_play_has_its_known_value_and_costs_no_steps_of_the_run(env, expected):
    games = Games(env, 4)
    assert random_return(games) == pytest.approx(expected, abs=0.01)
    assert games.source.steps == 0
