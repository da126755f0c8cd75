import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

pytest.importorskip("sb3_contrib", reason="needs the sb3 extra")

from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from metarl_envs import lewis_v0, switch_riddle_v0
from metarl_envs.sb3 import BatchedVecEnv
from metarl_envs.wrappers import Trials, VectorTrials

MDP = "metarl/TabularMDP-v0"


def rewards_of(envs, seed, steps=25):
    envs.seed(seed)
    envs.reset()
    return [envs.step(np.zeros(envs.num_envs, int))[1].tolist() for _ in range(steps)]


@pytest.mark.parametrize("trials", [False, True])
def test_it_equals_sb3s_own_loop_over_single_envs(countdown, mode, trials):
    makers = [lambda n=n: countdown(n, truncates=n == 2) for n in (1, 2, 3)]
    lanes = SyncVectorEnv(makers, autoreset_mode=mode)
    ours = BatchedVecEnv(VectorTrials(lanes, 2) if trials else lanes)
    plain = DummyVecEnv([lambda m=m: Trials(m(), 2) if trials else m() for m in makers])
    assert (ours.observation_space, ours.action_space) == (
        plain.observation_space,
        plain.action_space,
    )
    np.testing.assert_array_equal(ours.reset(), plain.reset())
    assert ours.reset_infos == plain.reset_infos
    for actions in np.random.default_rng(0).integers(-1, 2, (30, 3)):
        (*got, infos), (*wanted, plain_infos) = ours.step(actions), plain.step(actions)
        np.testing.assert_equal(got, wanted)
        assert [x.dtype for x in got] == [x.dtype for x in wanted]
        for info, plain_info in zip(infos, plain_infos, strict=True):
            np.testing.assert_equal({"TimeLimit.truncated": False, **info}, plain_info)


def test_no_step_is_spent_on_a_reset_and_each_trial_has_a_new_task(mode):
    lanes = gym.make_vec(
        "metarl/GaussianBandit-v0", 4, reward_std=0.0, trial_episodes=5, autoreset_mode=mode
    )
    rewards = np.reshape(rewards_of(BatchedVecEnv(lanes), seed=0), (5, 5, 4))
    assert (rewards == rewards[:, :1]).all()
    assert len(np.unique(rewards)) == 5 * 4


def test_only_a_users_step_limit_asks_sb3_to_bootstrap():
    for limit, steps in ((None, 10), (4, 4), (10, 10)):
        envs = VecMonitor(BatchedVecEnv(gym.make_vec(MDP, 2, max_episode_steps=limit)))
        envs.reset()
        *_, (_, _, dones, infos) = (envs.step(np.zeros(2, int)) for _ in range(steps))
        assert dones.all()
        assert [info["TimeLimit.truncated"] for info in infos] == [steps < 10] * 2
        assert [info["episode"]["l"] for info in infos] == [steps] * 2


def test_each_prisoner_has_a_lane_and_the_teams_reward():
    games = switch_riddle_v0.vector_env(5, autoreset_mode=AutoresetMode.SAME_STEP)
    envs = BatchedVecEnv(switch_riddle_v0.vector_env(5, autoreset_mode=AutoresetMode.SAME_STEP))
    riddle = switch_riddle_v0.parallel_env()
    assert envs.observation_space == riddle.observation_space("prisoner_0")
    assert envs.action_space == riddle.action_space("prisoner_0")
    envs.seed(0)
    np.testing.assert_array_equal(envs.reset().reshape(5, 3, 3), games.reset(seed=0)[0])
    paid = set()
    for actions in np.random.default_rng(0).choice(4, (60, 5, 3), p=[0.4, 0.1, 0.4, 0.1]):
        rows, rewards, dones, infos = envs.step(actions.ravel())
        wanted_rows, team_rewards, over, _, _ = games.step(actions)
        np.testing.assert_array_equal(rows.reshape(5, 3, 3), wanted_rows)
        np.testing.assert_array_equal(rewards, team_rewards.repeat(3))
        np.testing.assert_array_equal(dones, over.repeat(3))
        assert ["terminal_observation" in info for info in infos] == dones.tolist()
        paid.update(rewards)
    assert paid == {-1, 0, 1}


def test_every_riddle_step_has_one_prisoner_in_the_room(mode):
    envs = BatchedVecEnv(switch_riddle_v0.vector_env(8, autoreset_mode=mode))
    envs.seed(0)
    envs.reset()
    for actions in np.random.default_rng(0).integers(0, 4, (20, 24)):
        assert envs.step(actions)[0].reshape(8, 3, 3)[..., 0].sum(axis=1).tolist() == [1] * 8


def test_a_seed_applies_to_the_next_reset_only():
    envs = BatchedVecEnv(gym.make_vec(MDP, 3, resample_task=True))
    first = rewards_of(envs, seed=1)
    assert rewards_of(envs, seed=None) != first
    assert rewards_of(envs, seed=2) != first
    assert rewards_of(envs, seed=1) == first


def test_what_a_caller_writes_into_one_info_reaches_no_other():
    envs = BatchedVecEnv(gym.make_vec(MDP, 2))
    envs.reset()
    infos = envs.step(np.zeros(2, int))[3]
    infos[0]["mine"] = 1
    assert infos[1] == {}
    assert envs.step(np.zeros(2, int))[3] == [{}, {}]


def test_attributes_methods_and_options_reach_the_batch_through_wrappers():
    lanes = gym.make_vec(MDP, 2, trial_episodes=2, resample_task=False)
    envs = BatchedVecEnv(lanes)
    tasks = envs.env_method("sample_tasks", 2, seed=0)[0]
    envs.env_method("set_tasks", tasks)
    assert lanes.unwrapped.get_tasks() == tasks
    envs.set_options({"tasks": tasks[::-1]})
    envs.reset()
    assert lanes.unwrapped.get_tasks() == tasks[::-1]
    assert envs.get_attr("horizon", indices=[1]) == [10]
    assert envs.env_is_wrapped(VectorTrials) == [True, True]
    assert not envs.has_attr("action_masks")
    with pytest.raises(ValueError, match="one batch"):
        envs.env_method("set_task", tasks[0], indices=[0])
    envs.set_options([{"task": tasks[0]}, {}])
    with pytest.raises(ValueError, match="one dict"):
        envs.reset()


def test_it_renders_its_lanes_as_one_picture():
    envs = BatchedVecEnv(switch_riddle_v0.vector_env(2, render_mode="rgb_array"))
    envs.reset()
    assert envs.render().size == 2 * envs.get_images()[0].size


def test_a_single_env_is_refused():
    with pytest.raises(TypeError, match=r"gym\.make_vec"):
        BatchedVecEnv(gym.make(MDP))


def test_a_vector_env_that_overwrites_its_observations_is_refused():
    with pytest.raises(ValueError, match="copy=True"):
        BatchedVecEnv(SyncVectorEnv([lambda: gym.make(MDP)], copy=False))


@pytest.mark.parametrize(("module", "extra"), [("sb3", "sb3"), ("supersuit", "supersuit")])
def test_a_missing_library_gives_the_install_command(module, extra):
    hide = "import sys; sys.modules.update(stable_baselines3=None, supersuit=None)"
    command = [sys.executable, "-c", f"{hide}; import metarl_envs.{module}"]
    assert (
        f'pip install ".[{extra}]"' in subprocess.run(command, capture_output=True).stderr.decode()
    )


@pytest.mark.parametrize("shape", [(2,), (3,), (12,), (2, 3), (6, 2)])
def test_a_wrong_number_of_actions_is_named(shape):
    envs = BatchedVecEnv(switch_riddle_v0.vector_env(2))
    envs.reset()
    with pytest.raises(ValueError, match=f"each of the 6 lanes.*{re.escape(str(shape))}"):
        envs.step(np.zeros(shape, int))


def test_agents_with_unlike_actions_cannot_share_a_policy():
    with pytest.raises(ValueError, match="need the same actions"):
        BatchedVecEnv(lewis_v0.vector_env(2, num_objects=4, num_messages=3))
