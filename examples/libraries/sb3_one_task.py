"""Train Stable-Baselines3's PPO or DQN on one MDP, and score it against the exact optimum."""

from typing import Literal

import gymnasium as gym
import numpy as np
import tyro
from stable_baselines3 import DQN, PPO

from metarl_envs.exact import optimal_values, policy_values
from metarl_envs.sb3 import BatchedVecEnv


def main(algorithm: Literal["ppo", "dqn"] = "ppo", steps: int = 300_000, seed: int = 0) -> float:
    envs = gym.make_vec("metarl/TabularMDP-v0", num_envs=256, task_seed=seed)
    common = {"gamma": 0.9, "policy_kwargs": {"net_arch": [32]}, "seed": seed}
    if algorithm == "ppo":
        settings = {"n_steps": 20, "batch_size": 1280, "n_epochs": 4, "gae_lambda": 0.5}
        model = PPO("MlpPolicy", BatchedVecEnv(envs), 1e-2, **settings, **common)
    else:
        settings = {"train_freq": 1, "batch_size": 512, "target_update_interval": 2560}
        model = DQN("MlpPolicy", BatchedVecEnv(envs), 3e-3, **settings, **common)
    model.learn(steps)

    # Observations are one-hot states, so ten predictions are the whole policy.
    actions, _ = model.predict(np.eye(10, dtype=np.float32), deterministic=True)
    task = envs.get_tasks()[:1]
    value = policy_values(task, np.eye(5)[actions], horizon=10)[0]
    optimum = optimal_values(task, horizon=10)[0]
    print(f"expected return {value:.2f} of {optimum:.2f}: {value / optimum:.1%}")
    return value / optimum


if __name__ == "__main__":
    tyro.cli(main)
