"""MAML with its defaults on each adaptation suite, beside two controls, over seeds 0 to 4.

    python benchmarks/maml_results.py [PICTURE]

It prints the tables of docs/maml.md and draws docs/images/maml-curves.png, in about 5 CPU minutes.
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from metarl_agents import MAML
from metarl_agents.benchmark import SUITES, AdaptationSuite, compare, control, evaluate

ROOT = Path(__file__).parents[1]
SEEDS = range(5)
NAVIGATION = "navigation-adapt-v0"


def timed(train, *arguments):
    start = time.process_time()
    return train(*arguments), time.process_time() - start


def train_on(suite, seed):
    return MAML(suite.make_env(), seed=seed).learn()


def look_up_table(suite):
    """The same update on one logit for each state and action, from zero and all but greedy."""
    table = MAML(suite.make_env(), hidden_sizes=(), fixed_exploration=True, inner_step_size=1e6)
    state = table.trainer.state_dict()
    state["log_step_scales"][:, 1] = -100  # The bias, which all states share, stays put.
    table.trainer.load_state_dict(state)
    return table


def report_suite(suite):
    agents, seconds = zip(*(timed(train_on, suite, seed) for seed in SEEDS), strict=True)
    results = [evaluate(agent, suite) for agent in agents]
    step_size = control.step_sizes()[suite.name]
    controls = [evaluate(control.untrained(suite, seed, step_size), suite) for seed in SEEDS]
    gain = compare(results, controls)
    print(f"\n{suite.name}: at most {max(seconds):.1f} CPU seconds of training a seed")
    print(f"  random {results[0].random:.4f}, optimum {results[0].optimal:.4f}")
    for name, runs in ("MAML", results), ("untrained", controls):
        means = [run.mean for run in runs]
        print(f"  {name}: {np.mean(means):.4f}, by seed {np.round(means, 4)}")
    print(f"  gain {gain.mean:.4f}, 95% interval {np.round(gain.ci95, 4)}")
    if suite.name == NAVIGATION:
        print(
            "  after 0 to 3 steps, by seed", *(run.curve.round(2) for run in results), sep="\n    "
        )
        for name, runs in ("MAML", results), ("untrained", controls):
            print(f"  {name} after 0 to 3 steps", np.mean([run.curve for run in runs], 0).round(2))
    else:
        print(f"  look-up table: {evaluate(look_up_table(suite), suite).mean:.4f}")
    return agents


def report_cartpole():
    train = runpy.run_path(str(ROOT / "examples/maml_cartpole.py"))["train"]
    agents, seconds = zip(*(timed(train, seed) for seed in SEEDS), strict=True)
    print(f"\nCartPole: at most {max(seconds):.1f} CPU seconds of training a seed")
    summaries = [agent.summary() for agent in agents]
    for key in summaries[0]:
        print(f"  {key}, by seed", np.round([summary[key] for summary in summaries], 1))
    return agents


def draw(runs, path):
    figure = Figure(figsize=(13, 6), layout="constrained")
    panels = figure.subplots(2, 4).ravel()
    colours = {"before_adaptation": "C7", "after_step_1": "C1", "after_adaptation": "C0"}
    for axes, (title, agents) in zip(panels, runs.items(), strict=False):
        for name, colour in colours.items():
            key = f"return_{name}"
            if key in next(iter(agents[0].metrics)):
                curves = np.array([[row[key] for row in agent.metrics] for agent in agents])
                iterations = 1 + np.arange(curves.shape[1])
                axes.plot(iterations, curves.mean(0), colour, label=name.replace("_", " "))
                axes.fill_between(iterations, curves.min(0), curves.max(0), fc=colour, alpha=0.2)
        axes.set(title=title, xlabel="iteration", ylabel="return")
        axes.spines[["top", "right"]].set_visible(False)
    navigation = panels[list(runs).index(NAVIGATION)]
    navigation.set_ylim(-100, 0)
    panels[-1].axis("off")
    panels[-1].legend(
        *navigation.get_legend_handles_labels(),
        title=f"On new training tasks:\nmean and range of {len(SEEDS)} seeds",
        loc="center",
        frameon=False,
    )
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    torch.set_num_threads(1)
    suites = [suite for suite in SUITES.values() if isinstance(suite, AdaptationSuite)]
    runs = {suite.name: report_suite(suite) for suite in suites}
    runs["CartPole"] = report_cartpole()
    draw(runs, sys.argv[1] if sys.argv[1:] else ROOT / "docs/images/maml-curves.png")
