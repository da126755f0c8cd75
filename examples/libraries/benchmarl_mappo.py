"""Train BenchMARL's MAPPO on the Lewis game or the riddle, and score its greedy policy exactly."""

import tempfile
from functools import partial
from typing import Literal

import torch
import tyro
from benchmarl.algorithms import MappoConfig
from benchmarl.environments.pettingzoo.common import PettingZooClass
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig
from tensordict import TensorDict
from torchrl.envs import ExplorationType, PettingZooWrapper, set_exploration_type

from metarl_agents import evaluate
from metarl_agents.benchmark import GameSuite
from metarl_agents.measures import Memoryless
from metarl_envs import lewis_v0, switch_riddle_v0

GAMES = {
    "lewis": partial(lewis_v0.parallel_env, num_objects=3, num_messages=3),
    # This policy has no memory, so each prisoner is told the day and whether it has visited.
    "riddle": partial(switch_riddle_v0.parallel_env, self_knowledge=True),
}


class Game(PettingZooClass):
    """One of `GAMES` as a BenchMARL task."""

    def get_env_fun(self, num_envs, continuous_actions, seed, device):
        make = GAMES[self.name]
        return lambda: PettingZooWrapper(make(), return_state=True, seed=seed, device=device)

    def supports_discrete_actions(self):
        return True

    def max_steps(self, env):
        return GAMES[self.name]().max_cycles


def as_team(experiment: Experiment, agents: list[str]) -> Memoryless:
    """A group's network takes all its agents at once, so one agent's rows fill every seat."""
    policies, groups = experiment.group_policies, experiment.group_map

    @torch.no_grad()
    def act(agent, seen):
        [group] = [group for group in groups if agents[agent] in groups[group]]
        rows = torch.tensor(seen)[:, None].expand(-1, len(groups[group]), -1)
        inputs = TensorDict({group: TensorDict({"observation": rows}, rows.shape[:2])}, len(rows))
        with set_exploration_type(ExplorationType.DETERMINISTIC):
            return policies[group](inputs)[group, "action"][:, groups[group].index(agents[agent])]

    return Memoryless(act)


def main(game: Literal["lewis", "riddle"] = "lewis", steps: int = 4_000, seed: int = 0) -> float:
    config, algorithm = ExperimentConfig.get_from_yaml(), MappoConfig.get_from_yaml()
    config.max_n_frames, config.lr, config.gamma, algorithm.entropy_coef = steps, 1e-2, 1.0, 0.05
    config.on_policy_collected_frames_per_batch, config.on_policy_minibatch_size = 400, 200
    config.on_policy_n_envs_per_worker, config.on_policy_n_minibatch_iters = 1, 6
    config.evaluation, config.loggers, config.create_json = False, [], False
    model = MlpConfig(num_cells=[32], layer_class=torch.nn.Linear, activation_class=torch.nn.ReLU)
    with tempfile.TemporaryDirectory() as config.save_folder:
        experiment = Experiment(Game(game, {}), algorithm, model, seed, config)
        experiment.run()

    team = as_team(experiment, GAMES[game]().possible_agents)
    result = evaluate(team, GameSuite(f"{game}-v0", GAMES[game]))
    print(f"exact value {result.mean:.3f}; optimum {result.optimal:.3f}")
    return result.mean


if __name__ == "__main__":
    tyro.cli(main)
