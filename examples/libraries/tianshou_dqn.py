"""Train Tianshou's DQN on one MDP, or one DQN for each prisoner on the riddle's AEC form."""

import logging
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import torch
import tyro
from tianshou.algorithm import DQN, MultiAgentOffPolicyAlgorithm
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from metarl_envs import switch_riddle_v0


def make(form: str) -> Any:
    if form == "single":
        return gym.make("metarl/TabularMDP-v0")
    return PettingZooEnv(switch_riddle_v0.env(self_knowledge=True))


def dqn(env: Any, gamma: float, lookahead: int) -> DQN:
    sizes = {"state_shape": env.observation_space.shape, "action_shape": env.action_space.n}
    policy = DiscreteQLearningPolicy(
        model=Net(**sizes, hidden_sizes=[32]), action_space=env.action_space, eps_training=0.1
    )
    return DQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=5e-3),
        gamma=gamma,
        n_step_return_horizon=lookahead,
        target_update_freq=20,
    )


def main(form: Literal["single", "aec"] = "single", steps: int = 50_000, seed: int = 0) -> float:
    np.random.seed(seed)  # noqa: NPY002 (Tianshou explores with the global generator)
    torch.manual_seed(seed)
    logging.getLogger("tianshou").setLevel(logging.ERROR)  # it warns of every team's returns
    env = make(form)
    if form == "single":
        algorithm = dqn(env, gamma=0.8, lookahead=1)
    else:  # a day is three turns, so three steps on is the same prisoner's next observation
        team = [dqn(env, gamma=1.0, lookahead=3) for _ in env.agents]
        algorithm = MultiAgentOffPolicyAlgorithm(algorithms=team, env=env)
    envs = DummyVectorEnv([lambda: make(form)] * 20)
    envs.seed(seed)
    algorithm.run_training(
        OffPolicyTrainerParams(
            training_collector=Collector(
                algorithm, envs, VectorReplayBuffer(steps, 20), exploration_noise=True
            ),
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=200,
            update_step_num_gradient_steps_per_sample=0.02,
            batch_size=256,
            show_progress=False,
            verbose=False,
        )
    )
    played = Collector(algorithm, envs).collect(n_episode=400, reset_before_collect=True)
    print(f"mean return {played.returns.mean():.2f} over 400 episodes")
    return played.returns.mean()


if __name__ == "__main__":
    tyro.cli(main)
