"""How the baselines' time grows with the horizon, and what the bounded lookahead costs in return.

python benchmarks/planner_horizons.py
"""

import time
from unittest.mock import patch

import tyro

from metarl_agents.baselines import planning
from metarl_agents.benchmark import Record, TrialSuite, compare, evaluate


def timed(agent: str, family: str, horizon: int, num_tasks: int) -> tuple[Record, float]:
    """One episode a task, and its CPU seconds. `random` goes first, to pay for the yardsticks."""
    sizes = {"episodes": 1, "num_tasks": num_tasks, "env_args": {"horizon": horizon}}
    suite = TrialSuite("long", f"metarl/{family}-v0", **sizes)
    evaluate("random", suite)
    start = time.process_time()
    return evaluate(agent, suite), time.process_time() - start


def main(
    num_tasks: int = 100,
    horizons: tuple[int, ...] = (200, 400, 800),
    agents: tuple[str, ...] = ("greedy", "beb", "bayes-index", "psrl", "opsrl", "ucrl2"),
) -> None:
    """Print CPU seconds, then the difference from planning the whole episode at every step."""
    evaluate("opsrl", "mdp-10-v0", num_tasks=1)  # imports
    print("horizon", *horizons, sep="\t")
    for agent in agents:
        seconds = (timed(agent, "TabularMDP", horizon, num_tasks)[1] for horizon in horizons)
        print(agent, *(f"{each:.2f}" for each in seconds), sep="\t")
    print(f"oracle at horizon 6,000: {timed('oracle', 'TabularMDP', 6000, num_tasks)[1]:.2f} s")
    for family in ("TabularMDP", "GarnetMDP", "GridWorld"):
        bounded = timed("bayes-index", family, horizons[0], num_tasks)[0]
        with patch.object(planning, "LOOKAHEAD", horizons[0]):
            exact = timed("bayes-index", family, horizons[0], num_tasks)[0]
        gap = compare(bounded, exact)
        print(f"{family}: {gap.mean:+.2f} ± {gap.half_width:.2f} on a return of {exact.mean:.1f}")


if __name__ == "__main__":
    tyro.cli(main)
