"""What each of MAML's departures from the paper is worth, on seed 100 and validation tasks.

    python benchmarks/maml_ablation.py

It takes about two CPU minutes.
"""

from dataclasses import replace

from metarl_agents import MAML
from metarl_agents.benchmark import SUITES, evaluate

DISCRETE, CONTINUOUS = {"average_visits": False}, {"baseline": "robust"}
SIZES = {  # the suite: its iterations, its scored tasks, and what is undone there alone
    "mdp-adapt-v0": (100, 500, DISCRETE),
    "grid-adapt-v0": (100, 500, DISCRETE),
    "navigation-adapt-v0": (40, 48, CONTINUOUS),
}
UNDONE = [{}, {"immediate_share": None}, {"uniform_bonus": None}, {"kl_decay": 1.0}]
UNDONE += [{"first_order": True}]

if __name__ == "__main__":
    for name, (iterations, count, alone) in SIZES.items():
        suite = replace(SUITES[name], name=f"{name}, first update", updates=1)
        for settings in (*UNDONE, alone):
            agent = MAML(suite.make_env(), seed=100, iterations=iterations, **settings).learn()
            mean = evaluate(agent, suite, split="validation", num_tasks=count).mean
            print(f"{name} {settings}: {mean:.3f}", flush=True)
