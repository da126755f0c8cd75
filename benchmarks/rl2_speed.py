"""CPU seconds until RL² earns TARGET in 100 pulls of gymnax's bandit, whose arms pay 0.1 and 0.9.

    python benchmarks/rl2_speed.py [SEED ...]

rl2_speed_jax.py times a compiled recurrent PPO of the same sizes. Both stop at the first batch
whose mean reaches the target, and leave imports out.
"""

import sys
import time
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from metarl_agents import RL2
from metarl_envs import TabularDynamics, register_distribution

TARGET = 87


@dataclass(frozen=True)
class TwoArms:
    def dynamics(self):
        return TabularDynamics(1, 2, horizon=1, bernoulli=True)

    def sample(self, rng, count):
        good = rng.integers(2, size=(count, 1, 1)) == np.arange(2)
        return {"transitions": np.ones((*good.shape, 1)), "rewards_mean": 0.1 + 0.8 * good}


if __name__ == "__main__":
    register_distribution("mine/TwoArms-v0", TwoArms)
    env = gym.make("mine/TwoArms-v0")
    RL2(env, trial_episodes=2, tasks=4).learn(1)  # imports
    for seed in map(int, sys.argv[1:] or "012"):
        start = time.process_time()
        agent = RL2(env, trial_episodes=100, seed=seed)
        while agent.learn(1).metrics[-1]["trial_return"] < TARGET:
            pass
        print(f"seed {seed}: {time.process_time() - start:.1f} s, {agent.iteration} batches")
