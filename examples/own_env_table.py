"""From a Gymnasium env of your own to a LaTeX table with paired intervals.

python examples/own_env_table.py
metarl bench examples/own_env_table.py:make_env random untrained --episodes 10 --adapt
"""

import gymnasium as gym
import numpy as np

from metarl_agents import MAML
from metarl_agents.benchmark import AdaptationSuite, evaluate, render


class Doors(gym.Env):
    """Any env with `sample_tasks` and `set_task` will do. Here one door of four hides a prize."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(4)

    def sample_tasks(self, count):
        return self.np_random.integers(4, size=count)

    def set_task(self, task):
        self.prize = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.int64(0), {}

    def step(self, action):
        return np.int64(0), float(action == self.prize), True, False, {}


def make_env():
    return Doors()


if __name__ == "__main__":
    suite = AdaptationSuite("doors-v0", make_env, episodes=10, num_tasks=50, optimal=1)
    maml = MAML(make_env, tasks=10, episodes=10).learn(10)
    print(render([evaluate(agent, suite) for agent in (maml, "untrained", "random")], "latex"))
