"""Train TorchRL's PPO on one env, on a vector env, or on the riddle through PettingZoo."""

from typing import Literal

import gymnasium as gym
import torch
import tyro
from tensordict.nn import TensorDictModule
from torchrl.envs import EnvBase, ExplorationType, GymWrapper, PettingZooWrapper, check_env_specs
from torchrl.modules import MLP, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss

from metarl_envs import switch_riddle_v0

MDP = "metarl/TabularMDP-v0"


def make(form: str) -> tuple[EnvBase, tuple[str, ...], int]:
    """The env, the group that holds its keys, and the steps in a rollout."""
    if form == "single":
        return GymWrapper(gym.make(MDP), categorical_action_encoding=True), (), 200
    if form == "vector":  # TorchRL takes the SAME_STEP mode, not Gymnasium's default
        envs = gym.make_vec(MDP, num_envs=20, autoreset_mode="SameStep")
        return GymWrapper(envs, categorical_action_encoding=True), (), 10
    riddle = switch_riddle_v0.parallel_env(self_knowledge=True)
    return PettingZooWrapper(riddle, categorical_actions=True), ("prisoner",), 200


def main(
    form: Literal["single", "vector", "riddle"] = "vector", iterations: int = 15, seed: int = 0
) -> tuple[float, float]:
    env, group, steps = make(form)
    check_env_specs(env)
    env.set_seed(seed)
    torch.manual_seed(seed)
    names = ("observation", "action", "logits", "value", "reward", "done", "terminated")
    key = {name: (*group, name) for name in names}

    def network(output: str, size: int) -> TensorDictModule:
        inputs = env.observation_spec[key["observation"]].shape[-1]
        mlp = MLP(inputs, size, num_cells=[32])
        return TensorDictModule(mlp, [key["observation"]], [key[output]])

    actor = ProbabilisticActor(
        network("logits", env.full_action_spec[key["action"]].space.n),
        in_keys=[key["logits"]],
        out_keys=[key["action"]],
        distribution_class=torch.distributions.Categorical,
        default_interaction_type=ExplorationType.RANDOM,
        return_log_prob=True,
    )
    loss = ClipPPOLoss(actor, network("value", 1))
    loss.set_keys(**{name: key[name] for name in names if name not in ("observation", "logits")})
    loss.make_value_estimator(gamma=0.9, lmbda=0.5)
    optimizer = torch.optim.Adam(loss.parameters(), 1e-2)

    returns = []
    for _ in range(iterations):
        with torch.no_grad():
            batch = env.rollout(steps, actor, break_when_any_done=False)
            loss.value_estimator(batch, params=loss.critic_network_params)
        outcome = batch["next"]
        returns.append(float(outcome[key["reward"]].sum() / outcome[key["done"]].sum()))
        for _ in range(4):
            terms = loss(batch.reshape(-1))
            optimizer.zero_grad()
            (terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]).backward()
            optimizer.step()
    print(f"mean return {returns[0]:.2f} at first, {returns[-1]:.2f} at last")
    return returns[0], returns[-1]


if __name__ == "__main__":
    tyro.cli(main)
