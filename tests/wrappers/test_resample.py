import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from scipy import stats

from metarl_envs.wrappers import ResampleTask, VectorResampleTask

BANDIT = "metarl/BernoulliBandit-v0"


def first_arms(env, count, seed=None):
    """The first arm's mean in `count` episodes running."""
    means = []
    for episode in range(count):
        env.reset(seed=None if episode else seed)
        means.append(env.unwrapped.task.rewards_mean[0, 0])
    return means


def lane_arms(envs):
    return envs.unwrapped.get_tasks().rewards_mean[:, 0, 0]


def test_tasks_are_all_new_and_follow_the_distribution():
    means = first_arms(gym.make(BANDIT, resample_task=True), 1000, seed=0)
    assert len(set(means)) == 1000
    assert stats.kstest(means, "uniform").pvalue > 0.01


def test_the_seed_of_reset_decides_the_tasks():
    env = gym.make(BANDIT, resample_task=True)
    tasks = first_arms(env, 20, seed=1)
    assert not set(tasks) & set(first_arms(env, 20, seed=2))
    assert first_arms(env, 20, seed=1) == tasks


def test_unseeded_copies_see_different_tasks():
    env = gym.make(BANDIT, resample_task=True)
    assert not set(first_arms(copy.deepcopy(env), 5)) & set(first_arms(env, 5))


def test_only_the_training_split_is_drawn():
    splits = []

    class Spy(gym.Wrapper):
        def sample_tasks(self, num_tasks, seed=None, split="train"):
            splits.append(split)
            return self.unwrapped.sample_tasks(num_tasks, seed, split)

    first_arms(ResampleTask(Spy(gym.make(BANDIT))), 10, seed=0)
    assert set(splits) == {"train"}


def test_large_tasks_are_not_drawn_ahead():
    counts = []

    class Spy(gym.Wrapper):
        def sample_tasks(self, num_tasks, seed=None):
            counts.append(num_tasks)
            return self.unwrapped.sample_tasks(num_tasks, seed)

    first_arms(ResampleTask(Spy(gym.make("metarl/TabularMDP-v0", num_states=150))), 4, seed=0)
    assert counts == [1] * 4


def test_a_task_in_the_options_lasts_one_episode():
    env = gym.make(BANDIT, resample_task=True)
    task = env.unwrapped.sample_tasks(1, seed=5)[0]
    env.reset(seed=0, options={"task": task})
    assert env.unwrapped.task == task
    env.reset()
    assert env.unwrapped.task != task


def test_an_env_that_draws_from_its_own_generator_is_repeatable(countdown):
    env = ResampleTask(countdown())
    runs = [[env.reset(seed=None if i else seed)[0][0] for i in range(20)] for seed in (3, 4, 3)]
    assert runs[0] == runs[2] != runs[1]
    assert len(set(runs[0])) > 3


def test_each_episode_of_each_lane_is_played_on_a_new_task(mode):
    envs = gym.make_vec(
        "metarl/GaussianBandit-v0", 8, reward_std=0.0, resample_task=True, autoreset_mode=mode
    )
    runs = []
    for seed in (0, 1, 0):
        envs.reset(seed=seed)
        runs.append([])
        for _ in range(20):
            _, rewards, terminated, _, _ = envs.step(np.zeros(8, int))
            runs[-1] += rewards[terminated].tolist()
            if mode is AutoresetMode.DISABLED:
                envs.reset(options={"reset_mask": terminated})
    assert len(set(runs[0])) == (80 if mode is AutoresetMode.NEXT_STEP else 160)
    assert runs[0] == runs[2]
    assert not set(runs[0]) & set(runs[1])


def test_a_ragged_episode_starts_on_the_task_that_it_is_played_on(countdown, countdowns, mode):
    envs = VectorResampleTask(countdowns([countdown] * 4, autoreset_mode=mode))
    rows, _ = envs.reset(seed=0)
    lengths = set()
    for _ in range(60):
        before = rows
        rows, _, ended, _, _ = envs.step(np.zeros(4, int))
        if mode is AutoresetMode.DISABLED and ended.any():
            rows, _ = envs.reset(options={"reset_mask": ended})
        started = before[:, 1] == 0 if mode is AutoresetMode.NEXT_STEP else ended
        np.testing.assert_array_equal(rows[started, 0], rows[started, 1])
        np.testing.assert_array_equal(rows[~started], before[~started] - [0, 1])
        assert rows[:, 0].tolist() == [env.task for env in envs.unwrapped.envs]
        lengths.update(rows[:, 0])
    assert len(lengths) == 8


def test_one_lanes_reset_leaves_the_others_tasks(mode):
    envs = gym.make_vec(BANDIT, 3, resample_task=True, autoreset_mode=mode)
    envs.reset(seed=[1, 2, 3])
    before = lane_arms(envs)
    envs.reset(options={"reset_mask": np.array([False, True, False])})
    assert (lane_arms(envs) == before).tolist() == [True, False, True]


def test_a_reset_takes_the_place_of_a_pending_autoreset():
    envs = gym.make_vec(BANDIT, 2, resample_task=True)
    envs.reset(seed=0)
    envs.step([0, 0])
    tasks = envs.unwrapped.sample_tasks(2, seed=1)
    envs.reset(options={"tasks": tasks})
    assert envs.step([0, 0])[2].all()
    assert envs.unwrapped.get_tasks() == tasks


@pytest.mark.parametrize(
    "call", [{"seed": -1}, {"seed": [1]}, {"options": {"reset_mask": np.array([1, 0])}}]
)
def test_a_refused_reset_changes_no_task(call):
    envs, twin = (gym.make_vec(BANDIT, 2, resample_task=True) for _ in range(2))
    envs.reset(seed=0), twin.reset(seed=0)
    with pytest.raises(ValueError, match=r"seed|reset_mask"):
        envs.reset(**call)
    envs.reset(), twin.reset()
    np.testing.assert_array_equal(lane_arms(envs), lane_arms(twin))


def test_an_env_without_the_task_api_is_told_what_it_lacks():
    with pytest.raises(TypeError, match="sample_tasks and set_task, which CartPoleEnv lacks"):
        ResampleTask(gym.make("CartPole-v1"))
    with pytest.raises(TypeError, match="wrap each lane's own env in ResampleTask"):
        VectorResampleTask(gym.make_vec(BANDIT, 2, vectorization_mode="sync"))


def test_setting_a_task_that_reset_would_replace_is_refused():
    env = gym.make(BANDIT, resample_task=True)
    with pytest.raises(ValueError, match="without resample_task"):
        env.get_wrapper_attr("set_task")(env.unwrapped.task)
    with pytest.raises(ValueError, match="without resample_task"):
        gym.make_vec(BANDIT, resample_task=True).set_tasks(env.unwrapped.task)


def test_the_seed_reaches_through_a_wrapper_that_forwards_its_keywords():
    class Forwarding(gym.Wrapper):
        def sample_tasks(self, *args, **kwargs):
            return self.unwrapped.sample_tasks(*args, **kwargs)

    first, second = (ResampleTask(Forwarding(gym.make(BANDIT))) for _ in range(2))
    assert first_arms(first, 3, seed=1) != first_arms(second, 3, seed=2)
    assert first_arms(first, 3, seed=1) == first_arms(ResampleTask(gym.make(BANDIT)), 3, seed=1)


def test_the_older_name_reset_task_serves_too(countdown):
    class Older(countdown):
        reset_task, set_task = countdown.set_task, property()

    def tasks(env):
        return [env.reset(seed=seed)[0][0] for seed in range(5)]

    assert tasks(ResampleTask(Older())) == tasks(ResampleTask(countdown()))
