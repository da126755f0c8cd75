"""Samples against their stated laws. All seeds are fixed, so the p-values are too."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from metarl_envs import TabularDynamics
from metarl_envs.families.tabular.alias import COIN_SIDES, alias_tables
from metarl_envs.tasks.records import Tasks

LEVEL = 1e-3


def sample(name, count=2000, **arguments):
    return gym.make(f"metarl/{name}-v0", **arguments).sample_tasks(count, seed=0)


def first_steps(name, action, lanes=50_000, **arguments):
    envs = gym.make_vec(f"metarl/{name}-v0", lanes, **arguments)
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step(np.full(lanes, action))
    return envs.sample_tasks(1, seed=0)[0], observations, rewards


@pytest.mark.parametrize("concentration", [0.3, 1.0, 4.0])
def test_mdp_tasks_are_dirichlet_and_normal(concentration):
    tasks = sample("TabularMDP", concentration=concentration)
    marginal = stats.beta(concentration, 9 * concentration)
    assert stats.kstest(tasks.transitions[..., 3].ravel(), marginal.cdf).pvalue > LEVEL
    assert stats.kstest(tasks.rewards_mean.ravel(), stats.norm(1, 1).cdf).pvalue > LEVEL


def test_a_tiny_concentration_still_gives_distributions():
    np.testing.assert_allclose(sample("TabularMDP", 50, concentration=1e-6).transitions.sum(-1), 1)


def test_arm_means_and_goals_are_uniform():
    for values in (
        sample("BernoulliBandit").rewards_mean,
        sample("GaussianBandit").rewards_mean,
        sample("Navigation2D").goal + 0.5,
    ):
        assert stats.kstest(values.ravel(), "uniform").pvalue > LEVEL


def test_mdp_steps_follow_the_task_with_independent_reward_noise():
    task, observations, rewards = first_steps("TabularMDP", 2, reward_std=0.5)
    expected = task.transitions[0, 2] * len(rewards)
    assert stats.chisquare(observations.sum(axis=0, dtype=float), expected).pvalue > LEVEL
    assert stats.kstest(rewards, stats.norm(task.rewards_mean[0, 2], 0.5).cdf).pvalue > LEVEL
    assert stats.pearsonr(observations.argmax(axis=1), rewards)[1] > LEVEL


def test_bandit_rewards_follow_the_arm():
    task, _, rewards = first_steps("BernoulliBandit", 3)
    assert set(rewards) == {0, 1}
    assert stats.binomtest(int(rewards.sum()), len(rewards), task.rewards_mean[0, 3]).pvalue > LEVEL
    task, _, rewards = first_steps("GaussianBandit", 3, reward_std=2)
    assert stats.kstest(rewards, stats.norm(task.rewards_mean[0, 3], 2).cdf).pvalue > LEVEL


def test_garnet_tasks_are_sparse_and_even():
    tasks = sample("GarnetMDP", branching=3, reward_density=0.2)
    assert ((tasks.transitions > 0).sum(axis=-1) == 3).all()
    assert (tasks.rewards_mean.sum(axis=(1, 2)) == 10).all()
    assert stats.chisquare((tasks.transitions > 0).sum(axis=(0, 1, 2))).pvalue > LEVEL
    assert stats.chisquare(tasks.rewards_mean.sum(axis=0).ravel()).pvalue > LEVEL
    with pytest.raises(ValueError, match="branching"):
        gym.make("metarl/GarnetMDP-v0", num_states=3, branching=4)


def test_grid_goals_are_anywhere_but_the_start_and_walls_hold():
    tasks = sample("GridWorld", size=3)
    goals = tasks.rewards_mean[:, :, 0].argmax(axis=1)
    assert goals.min() == 1
    assert stats.chisquare(np.bincount(goals)[1:]).pvalue > LEVEL
    env = gym.make("metarl/GridWorld-v0", size=3)
    env.reset(options={"task": tasks[int((goals == 5).argmax())]})
    steps = [env.step(action) for action in (1, 4, 2, 2, 2, 3, 0, 3)]
    assert [step[0].argmax() for step in steps] == [0, 0, 1, 2, 2, 5, 5, 8]
    assert [step[1] for step in steps] == [0, 0, 0, 0, 0, 1, 1, 0]


def test_splits_share_no_task_whatever_the_seeds():
    env = gym.make("metarl/Navigation2D-v0")
    goals = [
        env.sample_tasks(50, seed=seed, split=split).goal
        for split in ("train", "validation", "test")
        for seed in (None, None, *range(10), 2**64, 2**130)
    ]
    assert len(np.unique(goals)) == np.size(goals)


weights = st.one_of(st.sampled_from([0.0, 1.0, 1e-14]), st.floats(0, 1))


@given(arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 12)), elements=weights))
def test_alias_tables_hold_each_probability_and_keep_zeros_impossible(rows):
    rows[rows.sum(axis=1) < 1e-20, -1] = 1
    rows /= rows.sum(axis=1, keepdims=True)
    thresholds, shifts = (table.reshape(rows.shape) for table in alias_tables(rows))
    implied = thresholds / COIN_SIDES
    for (row, column), shift in np.ndenumerate(shifts):
        assert 0 <= column + shift < rows.shape[1]
        implied[row, column + shift] += 1 - thresholds[row, column] / COIN_SIDES
    np.testing.assert_allclose(implied / rows.shape[1], rows, rtol=0, atol=1e-9)
    assert (implied[rows == 0] == 0).all()


@pytest.mark.parametrize("coin", [0, COIN_SIDES - 1])
def test_not_even_the_most_extreme_draw_gives_an_impossible_successor(coin):
    dynamics, row = TabularDynamics(4, 1, horizon=1), [0, 0.1, 0, 0.9]
    task = {"transitions": np.tile(row, (1, 4, 1, 1)), "rewards_mean": np.zeros((1, 4, 1))}
    successors, _, _ = dynamics.step(dynamics.tables(Tasks(task)), 0, 0, 0, (0, np.arange(4), coin))
    assert set(successors) <= {1, 3}


@pytest.mark.parametrize("lanes", [None, 5])
def test_steps_are_the_same_before_and_after_all_the_alias_tables_are_built(lanes):
    def play(build_first):
        sizes = {"num_states": 150, "num_actions": 4, "horizon": 40}
        make = gym.make if lanes is None else partial(gym.make_vec, num_envs=lanes)
        env = make("metarl/TabularMDP-v0", **sizes)
        action = 3 if lanes is None else np.arange(lanes) % 4
        for seed in (1, 0) if build_first else (0,):
            env.reset(seed=seed)
            built = [env._tables.shifts is not None]
            steps = [env.step(action)[0] for _ in range(5)]
            built += [env._tables.shifts is not None]
            steps += [env.step(action)[0] for _ in range(30)]
        return steps, [*built, env._tables.shifts is not None]

    (late, stages), (early, always) = play(False), play(True)
    assert (stages, always) == ([False, False, True], [True] * 3)
    np.testing.assert_array_equal(late, early)


def test_grid_tasks_share_one_table_of_moves_through_every_change():
    envs = gym.make_vec("metarl/GridWorld-v0", 64, resample_task=True)
    envs.reset(seed=0)
    envs.step(np.zeros(64, int))
    envs.reset(options={"reset_mask": np.arange(64) < 3})
    envs.step(np.zeros(64, int))
    assert envs.unwrapped.get_tasks().transitions.strides[0] == 0
    assert len(envs.unwrapped._tables.shifts) == 25 * 5 * 25
