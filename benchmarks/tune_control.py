"""Choose the inner step size of the `untrained` control, on each suite's validation tasks.

    python benchmarks/tune_control.py [SUITE ...]

It prints every size tried and rewrites metarl_agents/benchmark/control.json. Without a suite it
does those that the file has. On any other the control measures its own step size.
"""

import json
import math
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean

from metarl_agents import MAML
from metarl_agents.benchmark import SUITES, AdaptationSuite, AgentError, control, evaluate

SEEDS = (100, 101, 102)  # of the weights and the noise; reported figures use seeds below 100
TASKS = 400
NAVIGATION_TASKS = 32  # a task there costs 80 times as much
DECADES = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)


def best_step_size(suite: AdaptationSuite) -> float:
    """The best decade, then the best of a finer grid around it, twice."""
    tasks = NAVIGATION_TASKS if suite.name.startswith("navigation") else TASKS
    one_update = replace(suite, name=f"{suite.name}, first update", updates=1)

    @cache
    def value(size: float) -> float:
        try:
            mean = fmean(
                evaluate(
                    MAML(suite.make_training_env(), seed=seed, inner_step_size=size),
                    one_update,
                    num_tasks=tasks,
                    seed=seed,
                    split="validation",
                ).mean
                for seed in SEEDS
            )
        except AgentError:  # the step overflowed
            mean = -math.inf
        print(f"{suite.name:26} step size {size:<8g} return {mean:.4f}", flush=True)
        return mean

    best = max(DECADES, key=value)
    for factor in (10**0.5, 10**0.25):
        best = max((float(f"{best * scale:.2g}") for scale in (1, 1 / factor, factor)), key=value)
    return best


if __name__ == "__main__":
    sizes = control.step_sizes()
    for name in sys.argv[1:] or list(sizes):
        sizes[name] = best_step_size(SUITES[name])
    Path(control.__file__).with_suffix(".json").write_text(json.dumps(sizes, indent=2) + "\n")
