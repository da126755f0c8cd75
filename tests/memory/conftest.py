"""A user's env, as small as shows whether an agent adapts."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from metarl_agents import RL2, RL3
from metarl_agents.interface import Step


class Arms(gym.Env):
    """One pull. The task names the arm that pays. Without memory, the best return is 1/3."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(3)
    pay, goal = 1.0, 0

    def sample_tasks(self, count):
        return [{"arm": int(arm)} for arm in self.np_random.integers(3, size=count)]

    def set_task(self, task):
        self.goal = task["arm"]

    def look(self):
        return np.ones(1, np.float32)

    def info(self):
        return {}

    def paid(self, action):
        return self.pay * float(action == self.goal)

    def over(self, action):
        return True

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        reward, over = self.paid(action), self.over(action)
        return self.look(), reward, over, False, self.info()


class Ragged(Arms):
    """Episodes of random length, with two states and a mask that changes at every step."""

    observation_space = spaces.Discrete(2)

    def look(self):
        return int(self.np_random.integers(2))

    def info(self):
        self.barred = int(self.np_random.integers(3))
        return {"action_mask": (np.arange(3) != self.barred).astype(np.int8)}

    def over(self, action):
        assert action != self.barred, "a masked action was played"
        return self.np_random.random() < 0.5


@pytest.fixture(scope="session")
def arms():
    return Arms


@pytest.fixture(scope="session")
def ragged():
    return Ragged


@pytest.fixture(params=[RL2, RL3], ids=["rl2", "rl3"])
def kind(request):
    return request.param


@pytest.fixture
def tiny(kind):
    """Makes an agent whose iterations take milliseconds."""

    def make(env=None, **settings):
        env = gym.make("metarl/TabularMDP-v0", horizon=3) if env is None else env
        small = {"trial_episodes": 2, "tasks": 6, "hidden_size": 8, "minibatches": 2}
        return kind(env, **small | settings)

    return make


@pytest.fixture(scope="session")
def play():
    """Plays episodes with `act` and `observe`, and gives the steps."""

    def play(agent, env, episodes, seed=0):
        steps = []
        for episode in range(episodes):
            (observation, info), done = env.reset(seed=None if episode else seed), False
            while not done:
                action = agent.act(observation, info)
                following, reward, terminated, truncated, info = env.step(action)
                done = terminated or truncated
                steps.append(Step(observation, action, reward, following, done))
                agent.observe(steps[-1])
                observation = following
        return steps

    return play
