"""The settings of the baselines and of the `untrained` control, chosen on validation tasks."""

import json
import math
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean

from tyro.conf import Positional

import metarl_agents
from benchmarks.runner.rows import TUNING_SEEDS
from metarl_agents.baselines import SETTINGS, baseline
from metarl_agents.baselines.kinds import kinds_of_env
from metarl_agents.benchmark import SUITES, AdaptationSuite, AgentError, TrialSuite, evaluate
from metarl_envs.checks import one_of
from metarl_envs.files import atomic_write, library_versions, read_json

MDP_EPISODES = 60_000
"""Episodes that each candidate plays on an MDP suite, over all its tasks."""

GRIDS: dict[str, dict[str, dict[str, tuple[float, ...]]]] = {
    "bandit": {
        "epsilon-greedy": {"epsilon": (0.0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)},
        "ucb1": {"scale": (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.6, 1.0)},
        "optimistic-thompson": {"samples": (2, 3, 5, 10, 20)},
        "gittins": {"horizon_share": (0.05, 0.1, 0.2, 0.3, 0.45, 0.7, 1.0)},
        "bayes-index": {"horizon_share": (0.45, 0.7, 1.0, 1.4, 2.0)},
    },
    "mdp": {
        "epsilon-greedy": {"epsilon": (0.0, 0.01, 0.03, 0.1)},
        "opsrl": {"samples": (2, 6, 20), "prior_mean": (0.0, 0.5, 1.0)},
        "ucrl2": {"scale": (0.01, 0.025, 0.05, 0.1, 0.2, 0.4)},
        "beb": {"scale": (0.25, 0.5, 1.0, 1.5, 2.5, 4.0)},
        "bayes-index": {"scale": (0.35, 0.5, 0.7, 0.85, 1.0, 1.4)},
    },
}

CONTROL_SEEDS = range(TUNING_SEEDS, TUNING_SEEDS + 3)  # of the weights and the noise
CONTROL_TASKS = 400
NAVIGATION_TASKS = 32  # a task there costs 80 times as much
DECADES = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)

Settings = dict[str, dict[str, float]]


def tune_baselines(suite: TrialSuite) -> Settings:
    kind = kinds_of_env(suite.make_env())[0]
    count = min(suite.num_tasks, MDP_EPISODES // suite.episodes) if kind == "mdp" else None
    played = {"num_tasks": count, "seed": TUNING_SEEDS, "split": "validation"}
    chosen = {}
    for name, grid in GRIDS.get(kind, {}).items():
        candidates = [dict(zip(grid, row, strict=True)) for row in product(*grid.values())]
        means = [evaluate(baseline(name, **each), suite, **played).mean for each in candidates]
        chosen[name] = candidates[means.index(max(means))]
        print(suite.name, name, chosen[name], *(f"{mean:.2f}" for mean in means), flush=True)
    return chosen


def tune_control(suite: AdaptationSuite) -> Settings:
    """One inner step size: the best decade, then the best of a finer grid around it, twice."""
    tasks = NAVIGATION_TASKS if suite.name.startswith("navigation") else CONTROL_TASKS
    one_update = replace(suite, name=f"{suite.name}, first update", updates=1)

    def score(size: float, seed: int) -> float:
        agent = metarl_agents.MAML(suite.make_training_env(), seed=seed, inner_step_size=size)
        return evaluate(agent, one_update, num_tasks=tasks, seed=seed, split="validation").mean

    @cache
    def value(size: float) -> float:
        try:
            mean = fmean(score(size, seed) for seed in CONTROL_SEEDS)
        except AgentError:  # the step overflowed
            mean = -math.inf
        print(f"{suite.name} step size {size:<8g} return {mean:.4f}", flush=True)
        return mean

    best = max(DECADES, key=value)
    for factor in (10**0.5, 10**0.25):
        best = max((float(f"{best * scale:.2g}") for scale in (1, 1 / factor, factor)), key=value)
    return {"untrained": {"inner_step_size": best}}


def tune(suites: Positional[tuple[str, ...]] = (), out: Path = SETTINGS) -> None:
    """Choose the baselines' settings on whole-trial suites, and the control's on adaptation suites.

    Args:
        suites: Tune only these, and keep the settings of the rest. By default, all that have any.
        out: The JSON file to write.
    """
    tuners = {"trial": tune_baselines, "adaptation": tune_control}
    known = {name: suite for name, suite in SUITES.items() if suite.kind in tuners}
    tuned = read_json(SETTINGS)["suites"]
    for name in suites or list(tuned):
        suite = known[one_of("suite of tasks", name, known)]
        tuned[name] = tuners[suite.kind](suite)
    contents = {"format_version": 1, "versions": library_versions(), "suites": tuned}
    atomic_write(out, (json.dumps(contents, indent=1) + "\n").encode())
