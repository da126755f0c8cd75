"""Choose every baseline's settings for the whole-trial suites, on the validation tasks.

python benchmarks/tune_baselines.py
"""

import itertools
import json
import sys
from pathlib import Path

import tyro

from metarl_agents.baselines import SETTINGS, baseline
from metarl_agents.baselines.kinds import kinds_of_env
from metarl_agents.benchmark import SUITES, TrialSuite, evaluate
from metarl_envs.checks import one_of
from metarl_envs.files import atomic_write, library_versions, read_json

SEED = 100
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


def tune(suite: TrialSuite) -> dict[str, dict[str, float]]:
    kind = kinds_of_env(suite.make_env())[0]
    count = min(suite.num_tasks, MDP_EPISODES // suite.episodes) if kind == "mdp" else None
    chosen = {}
    for name, grid in GRIDS.get(kind, {}).items():
        candidates = [
            dict(zip(grid, row, strict=True)) for row in itertools.product(*grid.values())
        ]
        means = [
            evaluate(
                baseline(name, **each), suite, num_tasks=count, seed=SEED, split="validation"
            ).mean
            for each in candidates
        ]
        chosen[name] = candidates[means.index(max(means))]
        print(suite.name, name, chosen[name], *(f"{mean:.2f}" for mean in means), file=sys.stderr)
    return chosen


def main(out: Path = SETTINGS, suites: tuple[str, ...] = ()) -> None:
    """Tune, and write the settings.

    Args:
        out: The JSON file to write.
        suites: Tune only these, and keep the settings of the rest. By default, all that have any.
    """
    trials = {name: suite for name, suite in SUITES.items() if isinstance(suite, TrialSuite)}
    tuned = read_json(SETTINGS)["suites"]
    for name in suites or list(tuned):
        tuned[name] = tune(trials[one_of("whole-trial suite", name, trials)])
    contents = {"format_version": 1, "versions": library_versions(), "suites": tuned}
    atomic_write(out, (json.dumps(contents, indent=1) + "\n").encode())


if __name__ == "__main__":
    tyro.cli(main)
