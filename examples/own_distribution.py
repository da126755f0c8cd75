"""A task distribution of your own, with its vector env, exact values, baselines and a suite.

python examples/own_distribution.py
metarl bench examples/own_distribution.py:SUITE
"""

from dataclasses import dataclass

import numpy as np

from metarl_agents.benchmark import TrialSuite, evaluate, render
from metarl_envs import TabularDynamics, register_distribution


@dataclass(frozen=True)
class Chain:
    """In each state one hidden action moves on and the other falls back. Only the end pays."""

    length: int = 5

    def dynamics(self):
        return TabularDynamics(self.length, num_actions=2, horizon=2 * self.length, reward_std=0.1)

    def sample(self, rng, count):
        states = np.arange(self.length)
        onward = rng.integers(2, size=(count, self.length, 1)) == np.arange(2)
        successors = np.where(onward, np.minimum(states + 1, states[-1])[:, None], 0)
        return {
            "transitions": np.eye(self.length)[successors],  # (count, states, actions, states)
            "rewards_mean": 1.0 * (successors == states[-1]),  # (count, states, actions)
        }


register_distribution("mine/Chain-v0", Chain)
SUITE = TrialSuite("chain-10-v0", "mine/Chain-v0", episodes=10, num_tasks=300)

if __name__ == "__main__":
    print(render([evaluate(name, SUITE) for name in ("random", "psrl", "bayes-index", "oracle")]))
