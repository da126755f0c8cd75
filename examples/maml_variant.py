"""A variant of MAML. It also runs as `metarl train examples/maml_variant.py:UnitStep`."""

from dataclasses import dataclass

import gymnasium as gym
import torch

from metarl_agents import MAML, evaluate


class UnitStep(MAML):
    @dataclass(frozen=True)
    class Config(MAML.Config):
        length: float = 10.0
        """Of every task's inner step, in the space of parameters."""

    def inner_step(self, played, index):  # θ′ − θ = length × ∇J / ‖∇J‖
        gradients = played.gradient(self.inner_objective(played))  # by name, each (tasks, ...)
        norms = torch.cat([part.flatten(1) for part in gradients.values()], 1).norm(dim=1)
        sizes = self.config.length / (norms + 1e-8)  # Autograd differentiates through these too.
        return {name: torch.einsum("t,t...->t...", sizes, part) for name, part in gradients.items()}


if __name__ == "__main__":
    agent = UnitStep(gym.make("metarl_envs:metarl/TabularMDP-v0"), iterations=20).learn()
    for name, scored in ("untrained", "untrained"), ("unit step", agent):
        print(f"{name}: {evaluate(scored, 'mdp-adapt-v0', num_tasks=200).mean:.2f}")
