"""Record random trials as a Minari dataset, then recover the env and replay one of them."""

import gymnasium as gym
import minari
import numpy as np
import tyro


def main(dataset_id: str = "metarl/random-trials-v0", trials: int = 20) -> None:
    env = minari.DataCollector(gym.make("metarl_envs:metarl/TabularMDP-v0", trial_episodes=3))
    env.action_space.seed(0)
    for seed in range(trials):
        env.reset(seed=seed)  # Minari stores the seed, and the seed decides the task
        done = False
        while not done:
            _, _, done, _, _ = env.step(env.action_space.sample())
    env.create_dataset(dataset_id, algorithm_name="random", description="Uniform random trials")

    dataset = minari.load_dataset(dataset_id)
    recovered, trial = dataset.recover_environment(), dataset[trials - 1]
    recovered.reset(seed=trials - 1)
    rewards = [recovered.step(action)[1] for action in trial.actions]
    np.testing.assert_array_equal(rewards, trial.rewards)
    print(f"{dataset.total_episodes} trials, {dataset.total_steps} steps; the replay matches")


if __name__ == "__main__":
    tyro.cli(main)
