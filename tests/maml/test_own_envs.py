"""Envs of the user's own: spaces, masks and rewards that ours do not have."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from metarl_agents import CAVIA, MAML, CategoricalMLPPolicy, evaluate
from metarl_agents.benchmark import AdaptationSuite, TrialSuite


class Arms(gym.Env):
    """`steps` pulls. The task names the arm that pays. A third of the pulls are right by chance."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)
    goal, steps, scale, offset = 0, 1, 1.0, 0.0

    def sample_tasks(self, count):
        return self.np_random.integers(3, size=count)

    def set_task(self, task):
        self.goal = task

    def look(self):
        return np.ones(1, np.float32), {}

    def arm(self, action):
        return action

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps
        return self.look()

    def step(self, action):
        assert action in self.action_space
        assert np.asarray(action).dtype == self.action_space.dtype
        reward = self.offset + self.scale * (self.arm(action) == self.goal)
        self.left -= 1
        seen, info = self.look()
        return seen, reward, self.left == 0, False, info


class Masked(Arms):
    """Two of five arms, never the first three, are out of bounds at each step."""

    action_space, steps = spaces.Discrete(6), 2

    def look(self):
        self.mask = np.concatenate([[1, 1, 1], self.np_random.permutation([0, 0, 1])]).astype("i1")
        return np.ones(1, np.float32), {"action_mask": self.mask}

    def arm(self, action):
        assert self.mask[action], "a masked action was played"
        return action


class MaskInObservation(Masked):
    observation_space = spaces.Dict(x=spaces.Discrete(2), action_mask=spaces.MultiBinary(6))

    def look(self):
        return {"x": 1} | super().look()[1], {}


class Several(Arms):
    action_space = spaces.MultiDiscrete([2, 3], np.int32, start=[5, -1])

    def arm(self, action):
        return action[1] + 1


class Switches(Arms):
    action_space = spaces.MultiBinary([1, 2])

    def arm(self, action):
        return action[0, 0] + 2 * action[0, 1]


class Pictured(Arms):
    observation_space = spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def look(self):
        picture = np.full((8, 8, 3), 90, np.uint8)
        picture[tuple(self.np_random.integers(8, size=2))] = 255
        return picture, {}


def share_right(agent, iterations=4):
    env = agent.envs.source.env
    returns = [
        agent.learn(1).metrics[-1]["return_after_adaptation"] / env.steps for _ in range(iterations)
    ]
    return (np.mean(returns[-3:]) - env.offset) / env.scale


@pytest.mark.parametrize("kind", [Masked, MaskInObservation, Several, Switches, Pictured])
def test_every_algorithm_adapts_on_other_spaces(make_agent, algorithm, kind):
    assert share_right(make_agent(kind(), algorithm=algorithm, tasks=4, episodes=15)) > 0.55


@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1e-9, 0), (1, 1e6), (1, -1e3)])
def test_rewards_of_any_scale_and_zero_are_learned_as_at_scale_1(make_agent, scale, offset):
    def share(scale, offset):
        env = Arms()
        env.steps, env.scale, env.offset = 5, scale, offset
        return share_right(make_agent(env, tasks=3, episodes=6))

    assert share(scale, offset) == pytest.approx(share(1, 0), abs=0.02)
    assert share(scale, offset) > 0.6


@pytest.mark.parametrize("kind", [Masked, MaskInObservation, Several])
def test_an_adapted_policy_acts_legally_and_well(kind):
    env = kind()
    env.set_task(2)
    policy = MAML(env, tasks=3).learn(1).adapt(env, episodes=40)
    rewards = []
    for episode in range(60):
        observation, info = env.reset(seed=episode)
        rewards.append(env.step(policy.act(observation, episode < 10, info=info))[1])
    assert rewards[:10] == [1] * 10
    assert np.mean(rewards) > 0.55


def test_a_policy_adapted_under_masks_asks_for_them():
    env = Masked()
    policy = MAML(env).adapt(env)
    with pytest.raises(ValueError, match=r"act\(observation, info=info\)"):
        policy.act(env.reset()[0])
    assert policy.probabilities(np.ones((1, 1)), np.eye(6)[[4]]).tolist() == [[0, 0, 0, 0, 1, 0]]


@pytest.mark.parametrize("kind", [Masked, MaskInObservation, Several])
def test_the_untrained_control_adapts_on_suites_of_any_env(kind):
    adaptation = AdaptationSuite("mine-adapt-v0", kind, episodes=20, num_tasks=8)
    assert evaluate("untrained", adaptation).mean > 0.55 * kind.steps
    curve = evaluate("untrained", TrialSuite("mine-v0", kind, episodes=30, num_tasks=8)).curve
    assert curve[20:].mean() > 0.55 * kind.steps > curve[:20].mean()


def test_a_policy_without_room_for_the_context_is_told_so():
    with pytest.raises(ValueError, match="3 numbers, the last 2 of them its context_size"):
        CAVIA(Arms(), policy=CategoricalMLPPolicy(1, 3), context_size=2)
