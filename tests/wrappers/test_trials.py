import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from metarl_envs import switch_riddle_v0
from metarl_envs.wrappers import ResampleTask, Trials, VectorResampleTask, VectorTrials

MDP = "metarl/TabularMDP-v0"


@pytest.mark.parametrize("truncates", [False, True])
def test_a_trial_matches_rows_worked_by_hand(countdown, truncates):
    env = Trials(countdown(task=2, truncates=truncates), episodes=2)
    assert env.reset()[0].tolist() == [2, 2, 0, 0, 0, 0, 0]
    steps = [env.step(action) for action in (-1, 1, 0, 1)]
    assert [step[0].tolist() for step in steps] == [
        [2, 1, 1, 0, 0, -1, 0],
        [2, 2, 0, 0, 1, 1, 1],  # the next episode's first observation
        [2, 1, 0, 1, 0, 0, 0],
        [2, 0, 0, 0, 1, 1, 1],
    ]
    assert [step[1:4] for step in steps] == [
        (-1, False, False),
        (1, False, False),
        (0, False, False),
        (1, True, False),
    ]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    assert env.reset()[0].tolist() == [2, 2, 0, 0, 0, 0, 0]


def test_a_discrete_observation_becomes_one_hot():
    env = Trials(gym.make("FrozenLake-v1", is_slippery=False), 2)
    env.reset(seed=0)
    assert np.flatnonzero(env.step(2)[0]).tolist() == [1, 16 + 2]


def test_a_box_action_is_shown_as_the_env_clips_it():
    env = gym.make("metarl/Navigation2D-v0", trial_episodes=2)
    env.reset(seed=0)
    row, reward, *_ = env.step([5.0, -0.03])
    np.testing.assert_allclose(row, [0.1, -0.03, 0.1, -0.03, reward, 0], rtol=1e-6)
    assert row in env.observation_space


@pytest.mark.parametrize("episodes", [1, 3])
def test_vector_trials_equal_gymnasiums_own_vector_of_single_trials(countdown, mode, episodes):
    makers = [lambda n=n: countdown(n, truncates=n == 2) for n in (1, 2, 3, 5)]
    ours = VectorTrials(SyncVectorEnv(makers, autoreset_mode=mode), episodes)
    plain = SyncVectorEnv([lambda m=m: Trials(m(), episodes) for m in makers], autoreset_mode=mode)
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(ours.reset()[0], plain.reset()[0])
    for step in range(120):
        actions = rng.integers(-1, 2, 4)
        (*got, info), (*wanted, plain_info) = ours.step(actions), plain.step(actions)
        np.testing.assert_equal(got, wanted)
        over = wanted[2]
        assert ("final_obs" in info) == ("final_obs" in plain_info)
        if "final_obs" in info:
            np.testing.assert_array_equal(info["_final_obs"], over)
            np.testing.assert_equal(
                info["final_obs"][over], np.stack(plain_info["final_obs"][over])
            )
            np.testing.assert_equal(info["final_info"]["left"][over], 0)
        got[0][:] = np.nan  # the caller's own copy
        lanes = (rng.random(4) < 0.5) & (step % 7 == 0) | over & (mode is AutoresetMode.DISABLED)
        if lanes.any():
            rows = [envs.reset(options={"reset_mask": lanes})[0] for envs in (ours, plain)]
            np.testing.assert_array_equal(*rows)


def test_ten_episodes_of_ten_steps_pay_a_hundred_rewards_on_one_task(mode):
    envs = gym.make_vec(MDP, 4, trial_episodes=10, reward_std=0.0, autoreset_mode=mode)
    rows, _ = envs.reset(seed=0)
    means, lanes = envs.unwrapped.get_tasks().rewards_mean, np.arange(4)
    for step in range(1, 101):
        states, actions = rows[:, :10].argmax(axis=1), (lanes + step) % 5
        rows, rewards, terminated, truncated, _ = envs.step(actions)
        np.testing.assert_allclose(rewards, means[lanes, states, actions])
        assert terminated.tolist() == [step == 100] * 4
        assert not truncated.any()
        assert rows in envs.observation_space
        if step < 100:
            assert rows[:, -1].tolist() == [step % 10 == 0] * 4


def test_a_refused_action_does_not_count(mode):
    envs = gym.make_vec("metarl/BernoulliBandit-v0", 2, trial_episodes=2, autoreset_mode=mode)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 4"):
        envs.step([0, 5])
    assert [envs.step([0, 0])[2].tolist() for _ in range(2)] == [[False] * 2, [True] * 2]


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: gym.make(MDP, trial_episodes=0), ValueError, "trial_episodes must be"),
        (lambda: gym.make(MDP, trial_episodes=2.5), TypeError, "trial_episodes must be"),
        (lambda: gym.make(MDP, resample_task="false"), TypeError, "True or False"),
        (lambda: Trials(ResampleTask(gym.make(MDP)), 2), ValueError, "outside Trials"),
        (lambda: VectorTrials(VectorResampleTask(gym.make_vec(MDP)), 2), ValueError, "outside"),
        (lambda: Trials(gym.make_vec(MDP), 2), TypeError, "use VectorTrials"),
        (lambda: VectorTrials(gym.make(MDP), 2), TypeError, "use Trials"),
        (lambda: VectorTrials(switch_riddle_v0.vector_env(2), 2), TypeError, "action space"),
        (lambda: gym.make_vec(MDP, trial_episodes=2, max_episode_steps=5), ValueError, "horizon"),
    ],
)
def test_misuse_is_refused_with_the_cause(build, error, message):
    with pytest.raises(error, match=message):
        build()
