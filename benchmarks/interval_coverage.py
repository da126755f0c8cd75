"""How often a 95% interval over seeds covers the truth, and how wide it is, in simulation.

A run's return on a task is the sum of normal effects of the run, of the task and of the pair. The
width is the median over that of the best interval for the same data, one that knows the variances.
"""

import argparse
from itertools import product

import numpy as np

from metarl_agents.results.statistics import difference, mean_of_runs, pooled_half_widths
from metarl_envs.intervals import around, half_widths

TASKS = 50
NOISE = {  # standard deviations of the effects of a run, a task and a pair
    "seeds": (1.0, 0.1, 0.1),
    "tasks": (0.01, 1.0, 0.1),
    "pairs": (0.01, 0.1, 1.0),
    "mixed": (0.3, 1.0, 0.3),
}


def simulate(runs: int, noise: tuple[float, float, float], tries: int) -> dict[str, str]:
    rng, (run, task, pair) = np.random.default_rng(runs), noise

    def table(count: int) -> np.ndarray:
        shapes = (count, 1), (1, TASKS), (count, TASKS)
        return sum(rng.normal(0, sd, shape) for sd, shape in zip(noise, shapes, strict=True))

    def variance(count: int) -> float:
        return run**2 / count + task**2 / TASKS + pair**2 / (count * TASKS)

    found: dict[str, list] = {}
    for _ in range(tries):
        ours, theirs = table(runs), table(runs)
        band = pooled_half_widths(ours.mean(axis=1), half_widths(ours.T), TASKS, ours)
        estimates = {
            "mean": mean_of_runs(ours),
            "IQM": mean_of_runs(ours, trim=0.25),
            "difference": difference(ours, theirs),
            "curve": around(ours.mean(), band),
        }
        for name, estimate in estimates.items():
            found.setdefault(name, []).append((estimate.mean, estimate.half_width))
    cells = {}
    for name, pairs in found.items():
        means, widths = np.array(pairs).T
        best = 1.96 * np.sqrt(variance(runs) * (2 if name == "difference" else 1))
        cells[name] = f"{np.mean(abs(means) <= widths):.1%} ({np.median(widths) / best:.1f})"
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=4000)
    tries = parser.parse_args().tries
    for runs, name in product((2, 3, 5, 10), NOISE):
        cells = simulate(runs, NOISE[name], tries)
        print(f"{runs:2} runs, {name}: " + ", ".join(f"{k} {v}" for k, v in cells.items()))
