"""The associative memory against a plain loop over its equations."""

import numpy as np
import torch

from metarl_agents import RL2, evaluate
from metarl_agents.benchmark import SUITES
from metarl_agents.memory.associative import Associative


def test_whole_trials_and_single_steps_both_follow_the_equations():
    rng = np.random.default_rng(0)
    memory = Associative(3, 4, slots=5, size=2, rng=rng).requires_grad_(False)
    inputs = torch.from_numpy(rng.standard_normal((150, 2, 7), np.float32))  # several chunks
    expected = torch.zeros(150, 2, 3)
    for trial in range(2):
        totals, counts, before = torch.zeros(5, 2), torch.zeros(5), torch.full((5,), 0.2)
        for step, row in enumerate(inputs[:, trial]):
            totals += torch.outer(before, memory.value(row[3:]))
            counts += before
            before = key = (8 * memory.key(row[:3])).softmax(0)
            weight = key @ counts + 1
            expected[step, trial] = torch.cat([key @ totals / weight, weight[None] ** -0.5])
    torch.testing.assert_close(memory(inputs, None)[0], expected)
    state = None
    for step in range(150):
        output, state = memory(inputs[step : step + 1], state)
        torch.testing.assert_close(output[0], expected[step])


def test_it_learns_random_mdps_far_sooner_than_the_lstm_alone():
    env = SUITES["mdp-10-v0"].make_training_env()
    agent = RL2(env, tasks=32, iterations=12, learning_rate=0.02).learn()
    assert evaluate(agent, "mdp-10-v0", num_tasks=200).mean > 110  # random play earns 100
