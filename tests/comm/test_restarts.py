"""Restarts, the schedules that follow them, and stopping."""

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents import RIAL
from metarl_agents.comm import restarts
from metarl_envs import lewis_v0, switch_riddle_v0

RIDDLE = switch_riddle_v0.parallel_env
SMALL = {"width": 8, "batch_size": 8, "score_games": 64}


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


def test_restarts_start_afresh_and_the_best_goes_on(learner):
    env = lewis_v0.parallel_env(num_objects=4)
    agent = learner(env, mute=True, restarts=8, iterations=16, learning_rate=0, **SMALL)
    tried = [weights(agent.network), *(weights(agent.learn(1).network) for _ in range(8))]
    scores = np.array([row["greedy_return"] for row in agent.metrics])
    assert len(torch.stack(tried[:8]).unique(dim=0)) == 8
    assert len(set(scores)) > 1
    assert torch.equal(tried[8], tried[np.flatnonzero(scores == scores.max())[-1]])


@pytest.mark.parametrize("length", [{"iterations": 32}, {"env_steps": 32 * 16}], ids=str)
def test_restarts_and_schedules_follow_the_length_of_the_run(learner, length, monkeypatch):
    agent = learner(lewis_v0.parallel_env(), restarts=4, learning_rate=1e-3, **SMALL | length)
    monkeypatch.setattr(agent, "score", lambda *_, **__: {"greedy_return": 0.0})
    stages, rates = [], []
    while agent.progress < 1:
        clock = agent.network.later_steps.item()
        rates.append(1e3 * agent.learn(1).optimizer.param_groups[0]["lr"])
        stages.append((agent.bonus_weight, agent.exploration(0.5), round(clock, 3)))
    assert [row["restart"] for row in agent.metrics] == [0, 0, 1, 1, 2, 2, 3, 3] + [4] * 24
    assert stages[:8:2] == 2 * [(1, 0.5, 1), (0, 0.25, 0.1)]  # every second one is quiet
    refined = np.arange(24) / 24
    assert [weight for weight, *_ in stages[8:]] == pytest.approx((1 - 2 * refined).clip(0))
    assert rates[8:] == pytest.approx(1 - 0.9 * ((refined - 0.2) / 0.8).clip(0))
    assert "greedy_return" in agent.metrics[-1]


@pytest.mark.parametrize(("epochs", "count"), [(1_599, 0), (1_600, 4)])
def test_a_run_too_short_for_restarts_has_none(epochs, count):
    for length in ({"iterations": epochs}, {"env_steps": 16 * epochs}):
        assert RIAL(lewis_v0.parallel_env(), **SMALL | length).learn(1).restarts.count == count


@pytest.mark.parametrize("talks", [True, False])
def test_a_quiet_restart_wins_only_if_its_messages_count(monkeypatch, talks):
    monkeypatch.setattr(restarts, "_talks", lambda _: talks)
    agent = RIAL(RIDDLE(), restarts=2, iterations=16, **SMALL)
    agent.restarts.extremes = -9, 9  # so that no team is the best possible
    agent.learn(1).restarts.best_return = -2.0
    assert agent.learn(1).restarts.quiet == talks


def test_the_default_never_chooses_a_team_by_its_exact_score(learner, monkeypatch):
    monkeypatch.setattr("metarl_agents.comm.scoring.exact_return", lambda *_: 1 / 0)
    assert "greedy_return" in learner(RIDDLE(), iterations=2, **SMALL).learn().metrics[-1]
    with pytest.raises(ZeroDivisionError):
        learner(RIDDLE(), preset="search", iterations=2, **SMALL).learn()


@pytest.mark.parametrize("mute", [False, True])
def test_without_a_stated_optimum_a_run_stops_once_every_game_is_won(mute):
    env = BaseParallelWrapper(lewis_v0.parallel_env(num_objects=2, num_messages=2))
    agent = RIAL(env, mute=mute, iterations=60, score_every=5, learning_rate=0.01, **SMALL).learn()
    assert (agent.iteration < 60) == agent.solved == (not mute)
    assert (agent.summary()["greedy_return"] == 1) == (not mute)


def test_a_run_stops_at_an_optimum_that_only_rounding_hides(monkeypatch):
    monkeypatch.setattr(restarts.scoring, "exact_return", lambda *_: 1 - 2e-16)
    agent = RIAL(lewis_v0.parallel_env(), **SMALL)
    scores = {"greedy_return": 1.0, "oracle_return": 1.0}
    assert agent.restarts.compare(agent, scores, 0.1)
    assert agent.solved


def test_rials_help_to_speak_ends_sooner_in_a_long_run(monkeypatch):
    monkeypatch.setattr(RIAL, "helped_epochs", 4)
    agent = RIAL(lewis_v0.parallel_env(), iterations=40, **SMALL)
    helped = [agent.learn(1).bonus_weight for _ in range(6)]
    assert helped == pytest.approx([1, 0.75, 0.5, 0.25, 0, 0])
