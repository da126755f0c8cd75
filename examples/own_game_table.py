"""From a PettingZoo game of your own to a LaTeX table with paired intervals.

python examples/own_game_table.py
metarl bench examples/own_game_table.py:make_game random untrained
"""

from typing import ClassVar

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

from metarl_agents import RIAL
from metarl_agents.benchmark import GameSuite, Scrambled, evaluate, render


class Hint(ParallelEnv):
    """Any cooperative Parallel env will do. The guide sees the door, and the seeker opens one."""

    metadata: ClassVar = {"name": "hint"}
    possible_agents: ClassVar = ["guide", "seeker"]

    def observation_space(self, agent):
        return Discrete(4)  # the door, or what the guide said; 3 is nothing yet

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.said = list(self.possible_agents), False
        self.door = int(np.random.default_rng(seed).integers(3))
        return {"guide": self.door, "seeker": 3}, {agent: {} for agent in self.agents}

    def step(self, actions):
        over, self.said = self.said, True
        paid = float(over and actions["seeker"] == self.door)
        seen = {"guide": 3, "seeker": actions["guide"]}
        self.agents = [] if over else self.agents
        return seen, *(dict.fromkeys(seen, value) for value in (paid, over, False, {}))


def make_game():
    return Hint()


if __name__ == "__main__":
    suite = GameSuite("hint-v0", make_game, num_tasks=300, num_messages={"guide": 3}, optimal=1)
    rial = RIAL(make_game, num_messages={"guide": 3}).learn(150)
    agents = rial, Scrambled(rial), "untrained", "random"
    print(render([evaluate(agent, suite) for agent in agents], "latex"))
