"""Small envs of another author's style, whose every number can be worked out by hand."""

import gymnasium as gym
import numpy as np
import pytest


class Countdown(gym.Env):
    """The task is an episode's length. It shows (task, steps left) and pays the action."""

    observation_space = gym.spaces.Box(0, 9, (2,), np.float32)
    action_space = gym.spaces.Discrete(3, start=-1)

    def __init__(self, task=2, truncates=False):
        self.task, self.truncates = task, truncates

    def sample_tasks(self, num_tasks):
        return self.np_random.integers(1, 9, num_tasks).tolist()

    def set_task(self, task):
        self.task = task

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.task
        return np.array([self.task, self.left], np.float32), {"left": self.left}

    def step(self, action):
        self.left -= 1
        over = self.left == 0
        seen = np.array([self.task, self.left], np.float32)
        flags = over and not self.truncates, over and self.truncates
        return seen, float(action), *flags, {"left": self.left}


class Countdowns(gym.vector.SyncVectorEnv):
    """With the vector task API."""

    def sample_tasks(self, num_tasks, seed=None):
        return np.random.RandomState(seed).randint(1, 9, num_tasks).tolist()

    def set_tasks(self, tasks, mask):
        for lane, task in zip(np.flatnonzero(mask), tasks, strict=True):
            self.envs[lane].unwrapped.set_task(task)


@pytest.fixture
def countdown():
    return Countdown


@pytest.fixture
def countdowns():
    return Countdowns


@pytest.fixture(params=list(gym.vector.AutoresetMode), ids=lambda mode: mode.value)
def mode(request):
    return request.param
