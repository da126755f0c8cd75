"""MAML on Gymnasium's CartPole, with a pole, gravity and motor that differ from task to task.

python examples/maml_cartpole.py [ITERATIONS]
"""

import sys

import gymnasium as gym
import numpy as np

from metarl_agents import MAML


class RandomPhysics(gym.Wrapper):
    """The two methods that MAML asks of an env. A task can be any object."""

    def sample_tasks(self, count, seed=None):
        rng = np.random.default_rng(seed)
        return [
            {
                "length": rng.uniform(0.25, 1.0),
                "gravity": rng.uniform(5.0, 15.0),
                "force": rng.uniform(5.0, 15.0) * rng.choice([-1, 1]),  # wired either way round
            }
            for _ in range(count)
        ]

    def set_task(self, task):
        cart = self.unwrapped
        cart.length, cart.gravity, cart.force_mag = task["length"], task["gravity"], task["force"]
        cart.polemass_length = cart.masspole * cart.length


def make_env():
    return RandomPhysics(gym.make("CartPole-v1", max_episode_steps=100))


def train(seed, iterations=30):
    return MAML(make_env(), seed=seed, iterations=iterations, tasks=10, episodes=10).learn()


if __name__ == "__main__":
    maml = train(0, *map(int, sys.argv[1:]))
    for name, value in maml.summary().items():
        print(f"{name}: {value:.1f}")
