"""Gymnasium's standard wrappers around our envs, bare and in trials."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.wrappers import vector

MDP = "metarl_envs:metarl/TabularMDP-v0"
FORMS = pytest.mark.parametrize(
    ("keywords", "length"), [({}, 10), ({"trial_episodes": 2}, 20)], ids=["bare", "trials"]
)


def rewards_of(env, action, steps):
    env.reset(seed=0)
    return np.array([env.step(action)[1] for _ in range(steps)])


@FORMS
def test_a_stack_of_single_wrappers_keeps_rewards_and_spaces(keywords, length):
    env = wrappers.RecordEpisodeStatistics(gym.make(MDP, **keywords))
    env = wrappers.NormalizeObservation(wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 99)))
    env = wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 3))
    env = wrappers.Autoreset(wrappers.ClipReward(wrappers.NormalizeReward(env), -1, 1))
    env.reset(seed=0)
    *_, (observation, reward, terminated, _, info) = (env.step(1) for _ in range(length))
    assert terminated
    assert abs(reward) <= 1
    assert observation in env.observation_space
    assert info["episode"]["r"] == pytest.approx(
        rewards_of(gym.make(MDP, **keywords), 1, length).sum()
    )


@FORMS
def test_a_stack_of_vector_wrappers_keeps_rewards_and_spaces(keywords, length):
    envs = vector.RecordEpisodeStatistics(gym.make_vec(MDP, 3, **keywords))
    envs = vector.FlattenObservation(vector.NormalizeObservation(envs))
    envs = vector.ClipReward(vector.NormalizeReward(envs), -1, 1)
    envs.reset(seed=0)
    actions = np.arange(3)
    *_, (observations, _, terminated, _, info) = (envs.step(actions) for _ in range(length))
    assert terminated.all()
    # Gymnasium 1.1 keeps the old bounds after normalising, so only the shape can be compared.
    assert observations.shape == envs.observation_space.shape
    assert observations.min() < 0
    totals = rewards_of(gym.make_vec(MDP, 3, **keywords), actions, length).sum(axis=0)
    assert info["episode"]["r"] == pytest.approx(totals)


@FORMS
def test_final_observations_can_be_dealt_to_a_list_of_infos(keywords, length):
    envs = vector.DictInfoToList(gym.make_vec(MDP, 3, autoreset_mode="SameStep", **keywords))
    envs.reset(seed=0)
    *before, last = (envs.step(np.arange(3))[4] for _ in range(length))
    assert before == [[{}] * 3] * (length - 1)
    assert [info["final_obs"] in envs.single_observation_space for info in last] == [True] * 3


def test_action_wrappers_steer_navigation():
    env = wrappers.ClipAction(
        wrappers.RescaleAction(
            gym.make("metarl_envs:metarl/Navigation2D-v0"), *np.float32([[-1] * 2, [1] * 2])
        )
    )
    env.reset(seed=0)
    np.testing.assert_allclose(env.step(np.float32([3, -0.5]))[0], [0.1, -0.05], rtol=1e-5)
