"""One control for symbols in the env's channel and for vectors inside a team."""

import numpy as np
import pytest

from metarl_agents import measures
from metarl_agents.benchmark import GameSuite, Scrambled, evaluate
from metarl_agents.rl.scrambling import Scrambler
from metarl_envs import lewis_v0

ALL = np.ones((4000, 1), bool)


def shares(messages):
    return np.bincount(messages.ravel(), minlength=4) / messages.size


def test_messages_follow_those_of_the_same_agent_and_step():
    scrambler, zeros = Scrambler(np.random.default_rng(0)), np.zeros((4000, 1), int)
    scrambler.listen("symbols", 0, np.array([[1], [1], [1], [2], [3]]), np.arange(5)[:, None] < 4)
    scrambler.listen("symbols", 1, np.full((4, 1), 3), ALL[:4])
    for step, expected in ((0, [0, 6, 2, 0]), (1, [0, 0, 0, 8]), ("unheard", [0, 3, 1, 4])):
        drawn = scrambler.replace("symbols", step, zeros, ALL)
        assert shares(drawn) == pytest.approx(np.divide(expected, 8), abs=0.025)
    assert not scrambler.replace("symbols", 1, zeros, ~ALL).any()
    for legal, expected in (([1, 0, 1, 1], [0, 0, 1, 0]), ([1, 0, 0, 1], [0.5, 0, 0, 0.5])):
        drawn = scrambler.replace("symbols", 0, zeros, ALL, np.tile(legal, (4000, 1, 1)))
        assert shares(drawn) == pytest.approx(expected, abs=0.025)


class Telepaths:
    """The sender passes its observation to the receiver inside the team."""

    sends_vectors = True

    def begin(self, games, count, send=lambda step, messages, speaking: messages):
        def act(step):
            heard = send(0, step.observations[..., :8], step.playing)[:, 0]
            return np.column_stack([np.zeros(count, int), heard.argmax(axis=1)])

        return act


@pytest.mark.parametrize("num_messages", [1, 8])
def test_vectors_are_scrambled_with_or_without_a_channel(num_messages):
    env = lewis_v0.parallel_env(num_messages=num_messages)
    found = measures.measure(Telepaths(), env)
    assert found.team_return.mean == 1
    assert found.scrambled_return.mean == pytest.approx(1 / 8, abs=0.04)
    assert f"{found.gain.mean:.3f}" in found.text()
    assert found.figure().axes
    suite = GameSuite("mine", env, num_tasks=400)
    assert evaluate(Telepaths(), suite).mean == 1
    assert evaluate(Scrambled(Telepaths()), suite).mean == pytest.approx(1 / 8, abs=0.06)
