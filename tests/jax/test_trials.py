import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnax.wrappers import LogWrapper

from metarl_envs.jax import Trials, make

pytestmark = pytest.mark.libraries

BANDIT, KEY = "metarl/BernoulliBandit-v0", jax.random.key(0)


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [("metarl/DarkRoom-v0", {"size": 2, "time_feature": True}), ("metarl/Navigation2D-v0", {})],
)
def test_a_trial_shows_what_the_gymnasium_wrapper_does(env_id, arguments):
    arguments = {"horizon": 3, "trial_episodes": 2, **arguments}
    env, ours = make(env_id, **arguments)[0], gym.make(env_id, resample_task=False, **arguments)
    params = env.read_tasks(ours.unwrapped.task)[0]
    assert env.observation_space(params).shape == ours.observation_space.shape
    ours.action_space.seed(0)
    (seen, state), expected = env.reset(KEY, params), ours.reset()[0]
    for _ in range(13):
        np.testing.assert_allclose(seen, expected, atol=1e-6)
        action = ours.action_space.sample() * (3 if "Navigation" in env_id else 1)
        seen, state, reward, *flags, info = env.step(KEY, state, action, params)
        expected, paid, *expected_flags, _ = ours.step(action)
        assert flags == expected_flags and reward == pytest.approx(paid, abs=1e-6)
        np.testing.assert_allclose(info["final_observation"], expected, atol=1e-6)
        expected = ours.reset()[0] if flags[0] else expected


def test_each_trial_keeps_one_task_and_the_next_draws_another():
    env, _ = make("metarl/GaussianBandit-v0", reward_std=0, trial_episodes=3)
    env, pool = LogWrapper(env), env.sample_tasks(10_000, seed=0)

    def step(state, key):
        _, state, reward, over, *_ = env.step(key, state, 0, pool)
        return state, (reward, over)

    _, (rewards, over) = jax.lax.scan(step, env.reset(KEY, pool)[1], jax.random.split(KEY, 60))
    trials = np.reshape(rewards, (20, 3))
    assert over.tolist() == [False, False, True] * 20
    assert (trials == trials[:, :1]).all() and len(set(trials[:, 0].tolist())) == 20
    assert np.isin(trials, pool.rewards_mean[:, 0, 0]).all()


def test_the_default_pool_is_of_training_tasks():
    env, pool = make("metarl/DarkRoom-v0", trial_episodes=2)
    held_out = env.sample_tasks(500, split="test").goal_cell
    assert len(np.unique(pool.goal_cell)) == 61 and not np.isin(held_out, pool.goal_cell).any()


def test_a_task_that_vmap_deals_out_is_played():
    env, _ = make("metarl/GaussianBandit-v0", reward_std=0, trial_episodes=2)
    tasks, keys = env.sample_tasks(5), jax.random.split(KEY, 5)
    _, state = jax.vmap(env.reset)(keys, tasks)
    rewards = jax.vmap(env.step)(keys, state, np.zeros(5, int), tasks)[2]
    assert np.array_equal(rewards, tasks.rewards_mean[:, 0, 0])


def test_what_jax_does_otherwise_is_refused():
    env, _ = make(BANDIT)
    with pytest.raises(ValueError, match="use vmap, or trial_episodes"):
        make(BANDIT, resample_task=True)
    with pytest.raises(TypeError, match="put wrappers outside"):
        Trials(LogWrapper(env), 2)
