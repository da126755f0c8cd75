"""Two small envs that were written after RL²'s defaults were settled, for memory_results.py."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from metarl_agents.benchmark import TrialSuite


class Keypad(gym.Env):
    """Three lights are wired to three keys in a hidden order. The key of the lit one pays 25.

    Any other costs 5. An episode has 4 rounds, so the optimum is 100 and chance earns 20.
    """

    observation_space, action_space, horizon = spaces.Discrete(3), spaces.Discrete(3), 4
    wiring = (0, 1, 2)

    def sample_tasks(self, count):
        return [tuple(self.np_random.permutation(3).tolist()) for _ in range(count)]

    def set_task(self, task):
        self.wiring = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.light, self.round = int(self.np_random.integers(3)), 0
        return self.light, {}

    def step(self, action):
        reward = 25.0 if action == self.wiring[self.light] else -5.0
        self.light, self.round = int(self.np_random.integers(3)), self.round + 1
        return self.light, reward, self.round == self.horizon, False, {}


class Catapult(gym.Env):
    """Throw at a target 20 to 80 metres off, in a hidden wind that adds up to ±15 metres.

    The thrower sees the target, and on a second step where the throw landed. The reward is minus
    the miss. Without memory the best return is −7.5.
    """

    observation_space, action_space = spaces.Box(-200, 200, (2,)), spaces.Box(0, 100, (1,))
    horizon, wind = 2, 0.0

    def sample_tasks(self, count):
        return self.np_random.uniform(-15, 15, count).tolist()

    def set_task(self, task):
        self.wind = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.target, self.thrown = self.np_random.uniform(20, 80), False
        return np.float32([self.target, 0]), {}

    def step(self, action):
        if self.thrown:
            return np.zeros(2, np.float32), 0.0, True, False, {}
        self.thrown, miss = True, float(action[0]) + self.wind - self.target
        return np.float32([0, miss]), -abs(miss), False, False, {}


SUITES = [
    TrialSuite("keypad-v0", Keypad, episodes=3, num_tasks=500),
    TrialSuite("catapult-v0", Catapult, episodes=3, num_tasks=500),
]
