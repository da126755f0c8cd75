"""RL²: train sb3-contrib's RecurrentPPO on bandit trials, and score it on held-out bandits."""

import gymnasium as gym
import tyro
from sb3_contrib import RecurrentPPO

from metarl_agents import evaluate
from metarl_agents.sb3 import SB3Agent
from metarl_envs.sb3 import BatchedVecEnv


def main(steps: int = 1_000_000, seed: int = 0, split: str = "test") -> float:
    # Each episode of this env is ten pulls of a new bandit.
    trials = gym.make_vec("metarl/BernoulliBandit-v0", num_envs=512, trial_episodes=10)
    model = RecurrentPPO(
        "MlpLstmPolicy",
        BatchedVecEnv(trials),
        learning_rate=lambda remaining: 1e-2 * remaining,
        n_steps=10,
        batch_size=1280,
        n_epochs=2,
        gamma=1.0,
        gae_lambda=0.5,
        ent_coef=0.01,
        policy_kwargs={"lstm_hidden_size": 32, "net_arch": []},
        seed=seed,
    ).learn(steps)

    result = evaluate(SB3Agent(model), "bandit-k5-n10-v0", split=split)
    print(
        f"{result.mean:.3f} in 10 pulls (95% interval {result.ci95[0]:.3f} to {result.ci95[1]:.3f})"
    )
    return result.mean


if __name__ == "__main__":
    tyro.cli(main)
