"""`preset="search"`."""

from fractions import Fraction

import numpy as np
import pytest
import torch

from metarl_agents import DIAL, RIAL
from metarl_agents.comm.batch import Batch
from metarl_agents.comm.team import Team
from metarl_envs import switch_riddle_v0

SMALL = {"preset": "search", "width": 8, "batch_size": 64, "score_games": 16}


@pytest.mark.parametrize("learner", [RIAL, DIAL])
def test_the_search_finds_an_optimal_protocol_and_stops(learner):
    env = switch_riddle_v0.parallel_env(num_agents=3)
    agent = learner(env, preset="search").learn()
    assert env.exact_value(agent.team()) == Fraction(540, 729)  # 0.54 at best without a channel
    assert agent.iteration < agent.config.iterations


def test_refining_returns_to_the_best_team_unless_it_gains():
    env, settings = switch_riddle_v0.parallel_env(), {"score_every": 1, "learning_rate": 0.2}
    agent = RIAL(env, seed=1, restarts=1, iterations=5, **SMALL | settings).learn(4)
    for _ in range(12):
        scores = [row["greedy_return"] for row in agent.learn(1).metrics]
        assert float(env.exact_value(Team(agent.network))) == max(scores)
    assert min(scores[4:]) < max(scores)


@pytest.mark.parametrize("flips", [0, 1])
def test_from_four_prisoners_a_message_says_whether_to_flip_the_switch(flips):
    agent = RIAL(switch_riddle_v0.parallel_env(num_agents=4), **SMALL)
    output = agent.network.members[0].output.requires_grad_(False)
    output.weight.zero_()
    output.bias.copy_(torch.tensor([1, 0, 0.5, flips]))
    for switch in (0, 1):
        actions = agent.team().act({"prisoner_2": [1, 1 - switch, switch]})
        assert actions == {"prisoner_2": 2 * (switch ^ flips)}


def test_in_a_restart_rials_speakers_follow_a_rule_and_not_their_network():
    class Watched(RIAL):
        def loss(self, batch: Batch):
            self.said = batch.messages[0][batch.speaking[0]]
            return super().loss(batch)

    shares = []
    for restarts in (2, 0):
        for bias in (-50, 50):
            agent = Watched(switch_riddle_v0.parallel_env(num_agents=4), restarts=restarts, **SMALL)
            agent.network.members[0].output.bias.data[3] = bias
            shares.append(agent.learn(1).said.float().mean().item())
    assert shares[0] == shares[1]
    assert np.round(shares[2:]).tolist() == [0, 1]
