"""Train meta-learners on the problems of memory_problems.py, and score them on test tasks.

    python benchmarks/memory_battery.py tuning --seeds 100 --set epochs=2
    python benchmarks/memory_battery.py held-out mdp-10 --algorithm rl2 --seeds 0 1 2

A problem is a half, a name in one, or a suite. Each finished run adds a line to `--out`, and a run
that has its line is not made again, so the same command resumes. Give another file after changing
the code. POPGym's two problems need `pip install popgym`.
"""

import argparse
import json
import time
from ast import literal_eval
from pathlib import Path

import numpy as np
from memory_problems import HELD_OUT, TUNING

from metarl_agents import Agent, evaluate
from metarl_agents.benchmark import SUITES
from metarl_agents.registry import find_algorithm

HALVES = {"tuning": TUNING, "held-out": HELD_OUT}


def measure(problem, algorithm, seed, settings):
    suite = (TUNING | HELD_OUT).get(problem, lambda: SUITES[problem])()
    if hasattr(find_algorithm(algorithm).config, "trial_episodes"):
        settings = {"trial_episodes": suite.episodes} | settings
    agent = Agent(suite.make_training_env(), algorithm=algorithm, seed=seed, **settings)
    start = time.process_time()
    agent.learn()
    seconds = time.process_time() - start
    result = evaluate(agent, suite)
    curve = [row.get("trial_return", row[agent.curves[0]]) for row in agent.metrics]
    return {
        "mean": round(result.mean, 3),
        "within": round(result.ci95[1] - result.mean, 3),
        "cpu_seconds": round(seconds, 1),
        "env_steps": agent.env_steps,
        "curve": [round(part.mean(), 2) for part in np.array_split(curve, min(8, len(curve)))],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="+", help=", ".join([*HALVES, *TUNING, *HELD_OUT]))
    parser.add_argument("--algorithm", default="rl2")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    parser.add_argument("--out", type=Path, default=Path("battery.jsonl"))
    given = parser.parse_args()
    settings = {key: literal_eval(value) for key, value in (pair.split("=") for pair in given.set)}
    given.out.touch()
    done = [json.loads(line) for line in given.out.read_text().splitlines()]
    for problem in (name for each in given.problems for name in HALVES.get(each, [each])):
        for seed in given.seeds:
            run = {"problem": problem, "algorithm": given.algorithm}
            run |= {"seed": seed, "settings": settings}
            row = next((row for row in done if run.items() <= row.items()), None)
            if row is None:
                row = run | measure(**run)
                with given.out.open("a") as file:
                    print(json.dumps(row), file=file)
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
