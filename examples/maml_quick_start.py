"""Meta-train on random MDPs, then adapt to an unseen one with a single gradient step."""

import gymnasium as gym
import numpy as np

from metarl_agents import MAML
from metarl_envs import exact

env = gym.make("metarl_envs:metarl/TabularMDP-v0")
maml = MAML(env, seed=0, iterations=30).learn()

tasks = env.unwrapped.sample_tasks(1, seed=0, split="test")
env.unwrapped.set_task(tasks[0])

for name, policy in ("before", maml.adapt(env, steps=0)), ("after", maml.adapt(env)):
    returns = np.zeros(200)
    for episode in range(len(returns)):
        observation, _ = env.reset(seed=episode)
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            returns[episode] += reward
            done = terminated or truncated
    print(f"{name} adaptation: {returns.mean():.1f}")

print(f"optimum: {exact.optimal_values(tasks, env.unwrapped.horizon)[0]:.1f}")
