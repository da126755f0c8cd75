"""Meta-World's ML1: train MAML, then score its success on the 50 test goals.

The protocol is 10 episodes to adapt in, and then 3 that each count as a success if any of their
steps is one. Meta-World pins an older MuJoCo, so give it an environment of its own.
"""

from functools import partial

import gymnasium as gym
import metaworld
import numpy as np
import tyro

from metarl_agents import MAML, evaluate
from metarl_agents.benchmark import AdaptationSuite, render


class ML1(gym.Wrapper):
    """One of ML1's envs, whose tasks are its 50 training goals and its 50 test goals."""

    def __init__(self, benchmark: metaworld.ML1) -> None:
        (kind,) = benchmark.train_classes.values()
        super().__init__(kind())
        self.goals = {"train": benchmark.train_tasks, "test": benchmark.test_tasks}
        self.set_task(benchmark.train_tasks[0])

    def sample_tasks(self, count: int, split: str = "train") -> list:
        goals = self.goals["test" if split == "test" else "train"]
        order = np.resize(self.np_random.permutation(len(goals)), count)  # each once, if they fit
        return [goals[index] for index in order]

    def set_task(self, task: metaworld.Task) -> None:
        self.unwrapped.set_task(task)


def main(
    name: str = "reach-v3", iterations: int = 30, num_tasks: int = 50, workers: int = 2
) -> list:
    make_env = partial(ML1, metaworld.ML1(name, seed=0))
    # An env takes about 50 MB, so only `lanes` of them are made.
    maml = MAML(make_env, tasks=4, episodes=10, iterations=iterations, lanes=20, workers=workers)
    maml.learn(progress=True).close()
    protocol = {"episodes": 10, "scored_episodes": 3, "metric": "success"}
    suite = AdaptationSuite(f"ml1-{name}", make_env, num_tasks=num_tasks, lanes=10, **protocol)
    results = [evaluate(maml, suite, workers=workers)]
    print(render(results))
    return [maml, *results]


if __name__ == "__main__":
    tyro.cli(main)
