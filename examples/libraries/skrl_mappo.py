"""Train skrl's MAPPO on the Lewis game or the riddle, and score its greedy policies exactly."""

from functools import partial
from typing import Literal

import torch
import tyro
from skrl.envs.wrappers.torch import wrap_env
from skrl.memories.torch import RandomMemory
from skrl.models.torch import CategoricalMixin, DeterministicMixin, Model
from skrl.multi_agents.torch.mappo import MAPPO, MAPPO_CFG
from skrl.trainers.torch import SequentialTrainer
from skrl.utils import set_seed
from torch import nn

from metarl_agents import evaluate
from metarl_agents.benchmark import GameSuite
from metarl_agents.measures import Memoryless
from metarl_envs import lewis_v0, switch_riddle_v0

GAMES = {
    "lewis": partial(lewis_v0.parallel_env, num_objects=3, num_messages=3),
    # These policies have no memory, so each prisoner is told the day and whether it has visited.
    "riddle": partial(switch_riddle_v0.parallel_env, self_knowledge=True),
}
ROLLOUT = 256
PREPROCESSED = "observation", "state", "value"


class Policy(CategoricalMixin, Model):
    def __init__(self, **spaces):
        Model.__init__(self, **spaces, device="cpu")
        CategoricalMixin.__init__(self)
        self.net = nn.Sequential(
            nn.Linear(self.num_observations, 32), nn.ReLU(), nn.Linear(32, self.num_actions)
        )

    def compute(self, inputs, role=""):
        return self.net(inputs["observations"]), {}


class Value(DeterministicMixin, Model):
    def __init__(self, **spaces):
        Model.__init__(self, **spaces, device="cpu")
        DeterministicMixin.__init__(self)
        self.net = nn.Sequential(nn.Linear(self.num_states, 32), nn.ReLU(), nn.Linear(32, 1))

    def compute(self, inputs, role=""):
        return self.net(inputs["states"]), {}


def main(game: Literal["lewis", "riddle"] = "lewis", steps: int = 4_000, seed: int = 0) -> float:
    set_seed(seed)
    env, models = wrap_env(GAMES[game](), "pettingzoo", verbose=False), {}
    for name in env.possible_agents:
        spaces = {
            "observation_space": env.observation_space(name),
            "state_space": env.state_space(name),
            "action_space": env.action_space(name),
        }
        models[name] = {"policy": Policy(**spaces), "value": Value(**spaces)}
    config = MAPPO_CFG(
        rollouts=ROLLOUT, learning_rate=1e-2, discount_factor=1.0, entropy_loss_scale=0.05
    )
    config.experiment.write_interval = config.experiment.checkpoint_interval = 0  # write no files
    for part in ("learning_rate_scheduler", *(f"{each}_preprocessor" for each in PREPROCESSED)):
        # skrl 2.1 takes its own default, {}, for settings by agent that name nobody.
        setattr(config, f"{part}_kwargs", {name: {} for name in models})
    agents = MAPPO(
        possible_agents=env.possible_agents,
        models=models,
        memories={name: RandomMemory(memory_size=ROLLOUT, device="cpu") for name in models},
        observation_spaces=env.observation_spaces,
        state_spaces=env.state_spaces,
        action_spaces=env.action_spaces,
        device="cpu",
        cfg=config,
    )
    settings = {"timesteps": steps, "headless": True, "disable_progressbar": True}
    SequentialTrainer(env=env, agents=agents, cfg=settings).train()

    nets = [model["policy"].net for model in models.values()]
    team = Memoryless(lambda agent, seen: nets[agent](torch.tensor(seen)).argmax(-1))
    result = evaluate(team, GameSuite(f"{game}-v0", GAMES[game]))
    print(f"exact value {result.mean:.3f}; optimum {result.optimal:.3f}")
    return result.mean


if __name__ == "__main__":
    tyro.cli(main)
