"""What each of MAML's departures from the paper is worth, over seeds 0 to 2.

    python benchmarks/maml_ablation.py

It takes about 12 CPU minutes.
"""

import numpy as np

from metarl_agents import MAML
from metarl_agents.benchmark import SUITES, evaluate

SEEDS = range(3)
VARIANTS = [
    ("mdp-adapt-v0", {}),
    ("mdp-adapt-v0", {"learn_step_sizes": False}),
    ("mdp-adapt-v0", {"average_visits": False}),
    ("mdp-adapt-v0", {"uniform_bonus": 0.0}),
    ("mdp-adapt-v0", {"discount": 0.95}),
    ("mdp-adapt-v0", {"first_order": True}),
    ("navigation-adapt-v0", {"entropy_penalty": 0.0}),
    ("navigation-adapt-v0", {"hidden_gains": ()}),
    ("navigation-adapt-v0", {"reward_baseline": False}),
    ("navigation-adapt-v0", {"fixed_exploration": False}),
]

if __name__ == "__main__":
    for name, settings in VARIANTS:
        agents = (MAML(SUITES[name].make_env(), seed=seed, **settings).learn() for seed in SEEDS)
        means = [evaluate(agent, name).mean for agent in agents]
        print(f"{name} {settings}: {np.mean(means):.2f}, by seed {np.round(means, 2)}", flush=True)
