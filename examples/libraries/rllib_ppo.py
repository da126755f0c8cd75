"""Train RLlib's PPO in this process, with one EnvRunner and one Learner and no Ray cluster."""

from typing import Any, Literal

import numpy as np
import tyro
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import register_env

from metarl_envs import switch_riddle_v0


def riddle(settings: dict[str, Any]) -> ParallelPettingZooEnv:
    return ParallelPettingZooEnv(switch_riddle_v0.parallel_env(**settings))


def main(
    form: Literal["single", "batched", "riddle"] = "batched", iterations: int = 10, seed: int = 0
) -> tuple[float, float]:
    config = (
        PPOConfig()
        .training(lr=1e-2, gamma=0.9, lambda_=0.5, use_kl_loss=False)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[32]))
        .env_runners(num_env_runners=0, num_envs_per_env_runner=10)
        .debugging(seed=seed)
    )
    if form == "riddle":
        register_env("riddle", riddle)
        config.environment("riddle", env_config={"self_knowledge": True})
        config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        runner = MultiAgentEnvRunner(config=config)
    else:  # the prefix lets a remote worker find the id too
        config.environment("metarl_envs:metarl/TabularMDP-v0")
        mode = "vector_entry_point" if form == "batched" else "sync"
        runner = SingleAgentEnvRunner(config=config.env_runners(gym_env_vectorize_mode=mode))
    learner = config.build_learner(spaces=runner.get_spaces())

    returns = []
    for _ in range(iterations):
        runner.set_state({"rl_module": learner.module.get_state(inference_only=True)})
        episodes = runner.sample(num_episodes=40)
        returns.append(float(np.mean([episode.get_return() for episode in episodes])))
        learner.update(episodes=episodes, num_epochs=4)
    print(f"mean return {returns[0]:.2f} at first, {returns[-1]:.2f} at last")
    return returns[0], returns[-1]


if __name__ == "__main__":
    tyro.cli(main)
