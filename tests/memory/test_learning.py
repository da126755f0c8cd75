"""Both agents learn to adapt on envs of every accepted kind, as the user gave them."""

import threading
from inspect import signature

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

from metarl_agents import RL2, RL3, evaluate

INT32 = {"dtype": np.int32} if "dtype" in signature(spaces.Discrete).parameters else {}
"""Gymnasium 1.1's `Discrete` has only int64."""

FIRST_BATCHES = {RL2: 1, RL3: 7}
"""Before training: one measures the env, and RL³ tries six amounts of optimism."""


def last_return(kind, env, **settings):
    """Of the fourth episode, late in training."""
    iterations = 20 if kind is RL2 else 4
    quick = {"trial_episodes": 4, "tasks": 48, "iterations": iterations}
    agent = kind(env, **quick | settings).learn()
    return np.mean([row["last_episode_return"] for row in list(agent.metrics)[-3:]])


def attribute_set_after_construction(arms):
    class Rebuilt(arms, gym.utils.EzPickle):
        def __init__(self, pay=-1.0):
            gym.utils.EzPickle.__init__(self, pay)
            self.pay = pay

    env = Rebuilt()
    env.pay = 1.0
    return env


def lambda_that_reads_an_env_that_cannot_be_copied(arms):
    base = arms()
    base.lock = threading.Lock()

    class Watched(gym.Wrapper):
        def reset(self, **keywords):
            seen, info = self.env.reset(**keywords)
            assert seen.argmax() == self.unwrapped.goal, "a copy was shown the original's task"
            return seen, info

    def show(_):
        return np.eye(3, dtype=np.float32)[base.goal]

    return Watched(gym.wrappers.TransformObservation(base, show, spaces.Box(0, 1, (3,))))


def reset_task_dict_observations_and_uneven_info(arms):
    class Older(arms):
        observation_space = spaces.Dict(x=spaces.Box(0, 1, (1,)), phase=spaces.Discrete(2))
        set_task, reset_task = None, arms.set_task

        def look(self):
            return {"x": np.ones(1, np.float32), "phase": 1}

        def info(self):
            return {"path": np.zeros(self.np_random.integers(1, 4)), "hit": self.goal or None}

    return Older()


def pictures_and_int32_actions_from_5(arms):
    class Picture(arms):
        observation_space = spaces.Box(0, 255, (6, 6, 3), np.uint8)
        action_space = spaces.Discrete(3, start=5, **INT32)

        def look(self):
            return np.full((6, 6, 3), 200, np.uint8)

        def paid(self, action):
            assert action.dtype == self.action_space.dtype
            return super().paid(action - 5)

    return Picture()


def multi_discrete_actions_with_a_mask_in_the_observation(arms):
    class Two(arms):
        observation_space = spaces.Dict(action_mask=spaces.MultiBinary(5))
        action_space = spaces.MultiDiscrete([2, 3])

        def look(self):
            return {"action_mask": np.int8([0, 1, 1, 1, 1])}

        def paid(self, action):
            assert action[0] == 1, "a masked action was played"
            return super().paid(action[1])

    return Two()


@pytest.mark.parametrize(
    "make",
    [
        attribute_set_after_construction,
        reset_task_dict_observations_and_uneven_info,
        pictures_and_int32_actions_from_5,
        multi_discrete_actions_with_a_mask_in_the_observation,
    ],
)
def test_it_finds_the_arm_that_pays(kind, arms, make):
    assert last_return(kind, make(arms)) > 0.8


def test_an_env_that_cannot_be_copied_is_played_itself(kind, arms):
    env = lambda_that_reads_an_env_that_cannot_be_copied(arms)
    with pytest.warns(UserWarning, match="played as one env"):
        agent = kind(env, trial_episodes=2, tasks=5).learn(2)
    assert agent.env_steps == (FIRST_BATCHES[kind] + 2) * 5 * 2


def test_the_control_with_its_memory_cleared_cannot_adapt(kind, arms):
    assert last_return(kind, arms(), clear_memory=True) < 0.45


def test_a_memory_of_the_users_learns(arms):
    memory = nn.GRU(12, 20)
    before = memory.weight_hh_l0.clone()
    assert last_return(RL2, arms(), memory=memory) > 0.8
    assert not memory.weight_hh_l0.equal(before)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, -1e6)])
def test_the_units_of_rewards_change_nothing(tiny, arms, scale, shift):
    env = gym.wrappers.TransformReward(arms(), lambda reward: scale * reward + shift)
    plain, other = (tiny(each).learn(4) for each in (arms(), env))
    for name, weight in plain.policy.named_parameters():
        assert weight.allclose(other.policy.get_parameter(name), atol=2e-3), name


def test_continuous_actions_and_observations_of_any_size(arms):
    class Dial(arms):
        observation_space, action_space = spaces.Box(0, 2e6, (2,)), spaces.Box(10, 20, (1,))

        def look(self):
            return (1e6 + self.np_random.normal(0, 1e3, 2)).astype(np.float32)

        def paid(self, action):
            return float((action[0] > 15) == (self.goal > 0))  # 2/3 without memory

    assert last_return(RL2, Dial(), iterations=30) > 0.85


@pytest.mark.parametrize("reward", [1.0, -1.0])
def test_a_constant_reward_counts_where_actions_end_the_episode(kind, arms, reward):
    class Quitting(arms):
        def reset(self, **keywords):
            self.steps = 0
            return super().reset(**keywords)

        def paid(self, action):
            return reward

        def over(self, action):
            self.steps += 1
            return action == 0 or self.steps == 5

    # Uniform actions last 2.6 steps.
    got = last_return(kind, Quitting(), tasks=24, iterations=8)
    assert got > 4.5 if reward > 0 else got > -1.3


def test_an_episode_of_any_declared_length_is_played_out(kind, arms):
    class Long(arms):
        horizon = 12_000

    assert kind(Long()).config.max_steps == 12_000

    class Endless(arms):
        def over(self, action):
            return False

    with pytest.raises(ValueError, match="did not end within max_steps=20"):
        kind(Endless(), max_steps=20, tasks=2, trial_episodes=1).learn(1)
    limited = gym.wrappers.TimeLimit(Endless(), 1_100)
    agent = kind(limited, tasks=1, trial_episodes=1, hidden_size=4).learn(1)
    assert agent.env_steps == (FIRST_BATCHES[kind] + 1) * 1_100


def test_training_improves_on_the_estimates_that_rl3_starts_from():
    env = gym.make("metarl/BernoulliBandit-v0")
    agent = RL3(env, tasks=256, iterations=10)
    agent.policy.sharpness.data.zero_()  # or it would start at the optimum
    before = evaluate(agent.learn(1), "bandit-k5-n10-v0", num_tasks=2000)
    after = evaluate(agent.learn(9), "bandit-k5-n10-v0", num_tasks=2000)
    assert after.ci95[0] > max(before.mean, 6.3)  # Thompson sampling earns 5.85


def test_on_an_env_without_tasks_a_trial_is_one_episode(kind):
    env = gym.make("FrozenLake-v1", desc=["SFG", "HHH"], is_slippery=False)
    agent = kind(env, tasks=32, iterations=12, memory_size=8).learn()
    assert agent.config.trial_episodes == 1
    if kind is RL2:  # RL³ has nothing to count in a single episode
        assert agent.metrics[-1]["trial_return"] > 0.8 > 2 * agent.metrics[0]["trial_return"]
