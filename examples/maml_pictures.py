"""MAML with a convolutional policy, on a task that is shown as pictures.

python examples/maml_pictures.py [ITERATIONS]
"""

import sys

import gymnasium as gym
import numpy as np
from torch import nn
from torch.distributions import Categorical

from metarl_agents import MAML


class Strokes(gym.Env):
    """A picture holds one of three strokes, anywhere. The task says which action each asks for."""

    observation_space = gym.spaces.Box(0, 255, (7, 7), np.uint8)
    action_space = gym.spaces.Discrete(3)
    answers = (0, 1, 2)

    def sample_tasks(self, count):
        return [self.np_random.permutation(3) for _ in range(count)]

    def set_task(self, task):
        self.answers = task

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stroke, row, column = self.np_random.integers([3, 5, 5])
        down, right = [(0, 1), (1, 0), (1, 1)][self.stroke]
        self.picture = self.np_random.integers(60, size=(7, 7), dtype=np.uint8)
        self.picture[row + down * np.arange(3), column + right * np.arange(3)] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.answers[self.stroke]), True, False, {}


class ConvPolicy(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.head = nn.Conv2d(1, 8, 3), nn.Linear(8, 3)

    def forward(self, observations):  # (rows, 49), from 0 to 1
        maps = self.convolution(observations.reshape(-1, 1, 7, 7))
        return Categorical(logits=self.head(maps.amax((2, 3)).tanh()))


if __name__ == "__main__":
    maml = MAML(Strokes(), policy=ConvPolicy, tasks=10, episodes=40)
    returns = [
        row["return_after_adaptation"] for row in maml.learn(*map(int, sys.argv[1:])).metrics
    ]
    print(f"right after one step, at first: {np.mean(returns[:3]):.2f}")
    print(f"right after one step, in the end: {np.mean(returns[-3:]):.2f}")
