"""RL³'s counted model, against plain loops and closed forms."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import torch

from metarl_agents import RL3
from metarl_agents.interface import Step
from metarl_agents.memory.acting import Clock
from metarl_agents.memory.counts import Counts
from metarl_agents.memory.rl3 import Estimates, RL3Policy
from metarl_agents.memory.scales import Scales
from metarl_agents.rl import Spaces

EYE = np.eye(6, dtype=np.float32)


def take(counts, states, actions, rewards, successors):
    here = counts.states(EYE[states])
    counts.add(here, actions, np.float32(rewards))
    counts.link(here, actions, counts.states(EYE[successors]), np.ones(len(states), bool))
    counts.sweep()


def test_estimates_are_those_of_a_plain_loop_over_each_trials_own_steps():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(4, size=(81, 3)), rng.integers(2, size=(80, 3))
    states[:, 2] %= 2  # a trial that meets fewer states
    rewards = rng.normal(size=(80, 3))
    counts = Counts(6, 2, 3, discount=0.5)
    for step in range(80):
        take(counts, states[step], actions[step], rewards[step], states[step + 1])
    for _ in range(30):
        counts.sweep()
    (means, _), (later, _) = counts.estimates(counts.states(EYE[[1, 1, 1]]))

    for trial in range(3):
        size = states[:, trial].max() + 1
        moves, totals = np.zeros((size, 2, size)), np.zeros((size, 2))
        steps = zip(states[:-1, trial], actions[:, trial], states[1:, trial], strict=True)
        for move, count in Counter(steps).items():
            moves[move] = count
        np.add.at(totals, (states[:-1, trial], actions[:, trial]), rewards[:, trial])
        visits = moves.sum(-1)
        rate = ((moves * (moves - 1)).sum() / 2 + 0.5) / ((visits * (visits - 1)).sum() / 2 + 1)
        k = min((1 - rate) / max(rate - 1 / size, 1e-6), size)
        weights = moves + k / size + 0.1 * np.eye(size)[:, None]
        values = np.zeros(size)
        for _ in range(50):
            expected = 0.5 * weights @ values / weights.sum(-1)
            values = (totals / (visits + 1) + expected).max(-1)
        np.testing.assert_allclose(means[:, trial], (totals / (visits + 1))[1], atol=1e-5)
        np.testing.assert_allclose(later[:, trial], expected[1], atol=1e-5)


def test_a_masked_action_is_not_planned_with():
    counts, zero = Counts(6, 2, 1, discount=0.5), np.zeros(1, int)
    for _ in range(60):
        take(counts, zero, zero, [1.0], zero)
    assert counts.values[0, 0, 0] == pytest.approx(2, abs=0.05)
    counts.bar(zero, np.array([[False], [True]]))
    for _ in range(20):
        counts.sweep()
    assert counts.values[0, 0, 0] == pytest.approx(0, abs=1e-4)


def test_equal_observations_are_one_state_and_others_are_not():
    counts = Counts(2, 1, 1, 0.5)
    rows = np.float32([[0, 1], [1, 0], [-0.0, 1], [0, -1], [1, 1e-30], [0, 0], [1, 0]])
    assert [counts.states(row[None])[0] for row in rows] == [0, 1, 0, 2, 3, 4, 1]


def inputs_after(steps, relabel, forget_after=None):
    spaces = Spaces(gym.spaces.Discrete(6), gym.spaces.Discrete(3))
    scales = Scales(**vars(Scales.unmeasured(6)) | {"steps": 1, "reward_square": 1.0})
    estimates = Estimates(spaces, scales, Clock(1, 5, 100))
    for index, (state, action, reward, successor) in enumerate(steps):
        estimates.inputs(EYE[[state]], None)
        taken, going = np.array([relabel[action]]), np.zeros(1, bool)
        estimates.add(Step(EYE[[state]], taken, np.array([reward]), EYE[[successor]], going))
        if index == forget_after:
            estimates.forget(~going)
    return [torch.from_numpy(part[None]) for part in estimates.inputs(EYE[[0]], None)]


def test_the_policy_treats_all_actions_alike():
    steps = np.random.default_rng(0).integers(3, size=(30, 4))
    policy = RL3Policy(8, None, 0, np.random.default_rng(0))
    order = [2, 0, 1]
    plain, relabelled = (policy(inputs_after(steps, each))[0] for each in ([0, 1, 2], order))
    assert plain.std() > 0.1
    torch.testing.assert_close(relabelled[..., order], plain)


def test_forgetting_leaves_nothing_of_earlier_steps():
    steps = np.random.default_rng(0).integers(3, size=(30, 4))
    forgetful = inputs_after(steps, [0, 1, 2], forget_after=19)
    torch.testing.assert_close(forgetful, inputs_after(steps[20:], [0, 1, 2]))


def test_envs_that_are_not_tabular_are_refused(arms):
    with pytest.raises(ValueError, match=r"Discrete or MultiDiscrete.*use RL2"):
        RL3(gym.make("metarl/Navigation2D-v0"))

    class Noisy(arms):
        def look(self):
            return self.np_random.random(1, np.float32)

    class Numbered(arms):
        observation_space = gym.spaces.Box(0, 2**20, (1,), np.int64)

        def look(self):
            return self.np_random.integers(2**20, size=1)

    class Counting(Numbered):
        count = 0

        def look(self):
            self.count += 1
            return np.array([self.count])

    for env in (Noisy, Numbered, Counting):
        with pytest.raises(ValueError, match="not tabular use RL2"):
            RL3(env).learn(1)
    RL3(gym.make("metarl/TabularMDP-v0", num_states=300), tasks=2, trial_episodes=2).learn(1)
    RL3(gym.make("metarl/TabularMDP-v0", time_feature=True), tasks=4).learn(1)
