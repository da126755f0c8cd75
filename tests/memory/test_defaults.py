"""What the defaults measure and schedule."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from metarl_agents import RL2, RL3, VariBAD, load
from metarl_agents.rl.layers import LSTM

STILL = {"trial_episodes": 4, "tasks": 64, "learning_rate": 0}


def dial(arms, paid):
    box = {"action_space": spaces.Box(-1, 1, (1,)), "paid": lambda _, action: paid(action[0])}
    return type("Dial", (arms,), box)


@pytest.mark.parametrize(
    ("paid", "deviation"),
    [(lambda a: -abs(a), 0.5), (lambda a: float(a > 0.9), 1.0), (lambda a: 0.0, 1.0)],
    ids=["noise costs", "noise finds the reward", "no difference"],
)
def test_a_box_starts_with_less_noise_only_if_that_earns_more(arms, paid, deviation):
    agent = RL2(dial(arms, paid), **STILL).learn(1)
    assert agent.metrics[0]["randomness"] == pytest.approx(deviation)


def test_a_gain_within_the_noise_does_not_lessen_exploring(arms):
    env = dial(arms, lambda a: math.sin(1000 * a) * (abs(a) < 1))
    agents = [RL2(env, seed=seed, **STILL).learn(1) for seed in range(6)]
    assert [agent.metrics[0]["randomness"] for agent in agents] == [1] * 6


def test_a_frozen_deviation_is_not_chosen(arms):
    agent = RL2(dial(arms, lambda a: -abs(a)), **STILL)
    agent.policy.log_std.requires_grad_(False)
    assert agent.learn(1).metrics[0]["randomness"] == 1


def test_rl3_starts_less_optimistic_where_exploring_does_not_pay(arms):
    class Noisy(arms):
        def paid(self, action):
            return self.np_random.normal()

    settings = STILL | {"trial_episodes": 100}
    many = RL3(gym.make("metarl/BernoulliBandit-v0", num_arms=50), **settings).learn(1)
    noisy = RL3(Noisy, **settings).learn(1)
    assert many.policy.optimism.item() < noisy.policy.optimism.item() == pytest.approx(0.7)


def test_the_noise_of_a_box_falls_over_the_run_and_resumes_exactly(arms, tmp_path):
    env = dial(arms, lambda a: 0.0)
    agent = RL2(env, iterations=8, **STILL).learn(4)
    agent.save(tmp_path)
    assert list(load(tmp_path, env).learn().metrics) == list(agent.learn().metrics)
    assert agent.policy.log_std.item() == pytest.approx(math.log(1 / 8) / 3)


def test_with_discrete_actions_credit_lengthens_over_the_run(arms):
    agent = RL2(arms, trial_episodes=200)
    first, last = (agent.config.hyperparameters(1, 200, agent.spaces, d) for d in (1, 0.03))
    assert 1 / (1 - first.gae_lambda) < 10
    assert 1 / (1 - last.gae_lambda) == pytest.approx(200 / 3)
    assert 1 / (1 - last.discount) == pytest.approx(200)


@pytest.mark.parametrize("kind", [RL2, VariBAD])
def test_with_box_actions_the_policy_reads_the_reward_times_the_observation(arms, kind):
    policy = kind(dial(arms, float)).policy
    seen, last_step = torch.tensor([[[3.0]]]), torch.tensor([[[0.5, -2.0, -1.0]]])
    assert policy.whole_step(seen, last_step, torch.zeros(1, 1, 3))[0, 0, -1] == -6


def test_an_lstm_gives_step_by_step_what_torchs_gives_at_once():
    lstm = LSTM(3, 4, np.random.default_rng(0))
    inputs = torch.randn(5, 2, 3, generator=torch.Generator().manual_seed(0))
    outputs, state = [], None
    for step in inputs:
        output, state = lstm(step[None], state)
        outputs.append(output)
    torch.testing.assert_close((torch.cat(outputs), state), torch.nn.LSTM.forward(lstm, inputs))
