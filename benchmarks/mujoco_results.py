"""Short runs of RL² on the MuJoCo families, against standing still, paired by task.

python benchmarks/mujoco_results.py [SUITE ...]
"""

import sys
import time

from metarl_agents import RL2
from metarl_agents.benchmark import SUITES, compare, evaluate

ITERATIONS = {"half-cheetah-vel-v0": 70, "ant-dir-v0": 50, "ant-goal-v0": 50}
SIZES = {"trial_episodes": 2, "tasks": 32, "hidden_size": 128, "memory_size": 32, "slots": 0}
STEPS = {"epochs": 3, "learning_rate": 0.002, "gae_lambda": 0.9, "discount": 0.98}

if __name__ == "__main__":
    for name in sys.argv[1:] or ITERATIONS:
        length = {"iterations": ITERATIONS[name], "min_randomness": 0.6}
        agent = RL2(SUITES[name].make_env(), seed=0, **SIZES, **STEPS, **length)
        still, start = evaluate("still", name), time.process_time()
        agent.learn()
        seconds, after = time.process_time() - start, evaluate(agent, name)
        print(
            f"{name}: {still.mean:.0f} still, {after.mean:.0f} after {agent.env_steps:,} steps"
            f" and {seconds:.0f} CPU s; gain {compare(after, still)}",
            flush=True,
        )
