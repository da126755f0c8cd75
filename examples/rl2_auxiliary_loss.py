"""RL² with an auxiliary loss: its states must also predict each step's reward."""

import gymnasium as gym
from torch import nn

from metarl_agents import RL2, evaluate, load


class Predicting(RL2):
    def extra_modules(self):
        return {"head": nn.Linear(self.state_size, 1)}

    def extra_loss(self, batch):
        errors = self.extras["head"](batch.states)[..., 0] - batch.rewards
        return errors[batch.alive].square().mean()


def main(env_steps=300_000, out="runs/predicting"):
    env = gym.make("metarl_envs:metarl/BernoulliBandit-v0")
    Predicting(env, env_steps=env_steps).learn(out=out)
    result = evaluate(load(out, algorithm=Predicting), "bandit-k5-n10-v0")
    print(f"{result.mean:.2f} in 10 pulls; random play earns 5, and the best possible is 6.66")
    return result.mean


if __name__ == "__main__":
    main()
