"""A new variant of MAML: every task takes an inner step of the same length.

python examples/maml_variant.py [ITERATIONS]
metarl train examples/maml_variant.py:UnitStep --env metarl/TabularMDP-v0 --length 10
"""

import sys
from dataclasses import dataclass

import gymnasium as gym
import torch

from metarl_agents import Agent, evaluate
from metarl_agents.maml.config import MAMLConfig
from metarl_agents.maml.trainer import MAMLTrainer


class UnitStep(MAMLTrainer):
    """θ′ = θ + length × ∇J / ‖∇J‖. Autograd differentiates through the norm too."""

    @dataclass(frozen=True)
    class Config(MAMLConfig):
        length: float = 10.0
        """Of an inner step, in the space of parameters."""

    def inner_step(self, played, index):
        gradients = played.gradient(self.inner_objective(played))  # by name, each (tasks, ...)
        norms = torch.cat([each.flatten(1) for each in gradients.values()], 1).norm(dim=1)
        sizes = self.config.length / (norms + 1e-8)
        return {name: torch.einsum("t,t...->t...", sizes, each) for name, each in gradients.items()}


if __name__ == "__main__":
    agent = Agent(gym.make("metarl_envs:metarl/TabularMDP-v0"), algorithm=UnitStep)
    agent.learn(*map(int, sys.argv[1:]))
    for name, each in ("untrained", "untrained"), ("unit step", agent):
        print(f"{name}: {evaluate(each, 'mdp-adapt-v0', num_tasks=200).mean:.2f}")
