"""Train one PPO policy for all three prisoners, through SuperSuit or on the batched riddle."""

from typing import Literal

import torch
import tyro
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from metarl_agents import evaluate
from metarl_agents.sb3 import SB3Agent
from metarl_envs import switch_riddle_v0
from metarl_envs.sb3 import BatchedVecEnv

DAYS = 6  # PPO's policy has no memory, so it is shown a prisoner's whole history


def make(through: str) -> VecEnv:
    if through == "batched":
        games = switch_riddle_v0.vector_env(128, self_knowledge=True)
        return VecFrameStack(BatchedVecEnv(games), DAYS)
    import supersuit

    from metarl_envs.supersuit import SuperSuitVecEnv

    game = switch_riddle_v0.parallel_env(self_knowledge=True)
    return SuperSuitVecEnv(supersuit.frame_stack_v1(game, DAYS), copies=128)


def main(
    through: Literal["supersuit", "batched"] = "supersuit", steps: int = 500_000, seed: int = 0
) -> float:
    model = PPO(
        "MlpPolicy",
        make(through),
        learning_rate=3e-3,
        n_steps=64,
        batch_size=3072,
        n_epochs=4,
        gamma=1.0,
        ent_coef=0.1,
        policy_kwargs={"net_arch": {"pi": [32, 32], "vf": [32]}, "activation_fn": torch.nn.ReLU},
        seed=seed,
    ).learn(steps)

    team = evaluate(SB3Agent(model, frames=DAYS), "switch-3-v0")
    plain = evaluate("last-day", "switch-3-v0")
    print(f"exact value {team.mean:.3f}; last-day {plain.mean:.3f}, oracle {team.optimal:.3f}")
    return team.mean


if __name__ == "__main__":
    tyro.cli(main)
