"""An agent of your own, scored beside a baseline on the same held-out tasks.

python examples/own_agent.py
metarl bench mdp-10-v0 examples/own_agent.py:QLearner --baselines
"""

import numpy as np

from metarl_agents.benchmark import evaluate, render


class QLearner:
    """Q-learning from optimistic first values. A new one is built for each task."""

    def __init__(self, spec, rng):
        self.values = np.full((spec.observation_space.shape[0], spec.action_space.n), 3.0)
        self.visits = np.zeros_like(self.values)

    def act(self, observation):
        return self.values[observation.argmax()].argmax()  # observations are one-hot

    def observe(self, step):
        pair = step.observation.argmax(), step.action
        target = step.reward + 0.5 * self.values[step.next_observation.argmax()].max()
        self.visits[pair] += 1
        self.values[pair] += (target - self.values[pair]) / (1 + self.visits[pair])


if __name__ == "__main__":
    results = [evaluate(agent, "mdp-10-v0", num_tasks=300) for agent in (QLearner, "bayes-index")]
    print(render(results))
