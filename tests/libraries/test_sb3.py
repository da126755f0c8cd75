import gymnasium as gym
import numpy as np
import pytest

from metarl_envs import DISTRIBUTIONS

pytestmark = pytest.mark.libraries
IDS = [name for name, kind in DISTRIBUTIONS.items() if ".mujoco" not in kind.__module__]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_single_task_is_learned_to_95_percent_of_its_optimum(example, algorithm):
    assert example("sb3_one_task")(algorithm) >= 0.95


def test_recurrent_ppo_learns_to_explore_bandits(example):
    assert example("sb3_rl2")() >= 6.3  # random play gets 5


def test_ppo_beats_last_day_on_the_batched_riddle(example):
    assert example("sb3_riddle")("batched", steps=300_000) > 351 / 729


@pytest.mark.filterwarnings("error", "ignore:We recommend you to use a symmetric")
@pytest.mark.parametrize("keywords", [{}, {"trial_episodes": 2}], ids=str)
@pytest.mark.parametrize("env_id", IDS)
def test_sb3s_own_checker_has_no_complaint(env_id, keywords):
    from stable_baselines3.common.env_checker import check_env

    check_env(gym.make(env_id, **keywords))


def test_subprocess_workers_see_different_and_repeatable_tasks():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    envs = make_vec_env(
        "metarl_envs:metarl/TabularMDP-v0",
        n_envs=2,
        env_kwargs={"trial_episodes": 2},
        vec_env_cls=SubprocVecEnv,
    )
    draws = []
    for _ in range(2):
        envs.seed(0)
        envs.reset()
        draws.append(envs.get_attr("task"))
    envs.close()
    assert draws[0] == draws[1]
    assert draws[0][0] != draws[0][1]


def test_a_saved_model_scores_as_it_did_before(tmp_path):
    from sb3_contrib import RecurrentPPO

    from metarl_agents import evaluate
    from metarl_agents.sb3 import SB3Agent

    env = gym.make("metarl/BernoulliBandit-v0", trial_episodes=10)
    sizes = {"lstm_hidden_size": 8}
    model = RecurrentPPO("MlpLstmPolicy", env, n_epochs=1, policy_kwargs=sizes, seed=0).learn(128)
    model.save(tmp_path / "model")
    before, after = (
        evaluate(SB3Agent(each), "bandit-k5-n10-v0", num_tasks=100)
        for each in (model, RecurrentPPO.load(tmp_path / "model"))
    )
    np.testing.assert_array_equal(before.returns, after.returns)
