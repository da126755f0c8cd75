"""MAML on Gymnasium's HalfCheetah with gravity as the task: an object, a function, two workers.

python benchmarks/own_env.py [ITERATIONS]
"""

import sys
import time

import gymnasium as gym

from metarl_agents import MAML

made = []


class Gravity(gym.Wrapper):
    """Refuses to step under any gravity but its task's."""

    def __init__(self):
        super().__init__(gym.make("HalfCheetah-v5", max_episode_steps=200))
        self.model, self.task = self.unwrapped.model, -9.81
        made.append(1)

    def sample_tasks(self, count):
        return self.np_random.uniform(-15, -5, count)

    def set_task(self, task):
        self.task = self.model.opt.gravity[2] = task

    def reset(self, **keywords):
        assert self.unwrapped.model.opt.gravity[2] == self.task
        return self.env.reset(**keywords)


def train(name, env, iterations, **keywords):
    made.clear()
    maml = MAML(env(), tasks=20, episodes=20, **keywords).learn(1)  # this starts the workers
    start = time.perf_counter()
    maml.learn(iterations)
    seconds = (time.perf_counter() - start) / iterations
    print(f"{name}: {seconds:.2f} s an iteration; {len(made)} envs made here", flush=True)
    return seconds, list(maml.metrics)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    train("an object", Gravity, count)
    one, first = train("a function", lambda: Gravity, count)
    two, second = train("a function, workers=2", lambda: Gravity, count, workers=2)
    print(f"two workers: {one / two:.2f} times as fast; the same metrics: {first == second}")
    train("a function, lanes=20", lambda: Gravity, count, lanes=20)
