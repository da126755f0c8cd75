"""MAML and its family on the adaptation suites: the tables and the figure of docs/maml.md.

    python benchmarks/maml_results.py FOLDER [PATTERN ...]

Each finished run is kept in FOLDER and not repeated. A pattern, such as 'mdp-adapt-v0 ANIL *',
picks the runs to do by suite, row and seed; the tables show all that FOLDER holds. The whole
takes about 25 CPU minutes.
"""

import json
import sys
import time
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn
from torch.distributions import Categorical

from metarl_agents import ANIL, CAVIA, MAML, MetaSGD, ProMP
from metarl_agents.benchmark import SUITES, compare, evaluate, load_results, save_results

SEEDS = range(3)
MDP, NAVIGATION = "mdp-adapt-v0", "navigation-adapt-v0"
OTHERS = ("garnet-adapt-v0", "grid-adapt-v0", "bandit-adapt-v0", "gaussian-bandit-adapt-v0")
LATER_TASKS = 500  # for the second and third steps, where the suite has only one


class Layers(nn.Sequential):
    def forward(self, observations):
        return Categorical(logits=super().forward(observations))


class Waves(nn.Module):
    """Plain parameters at a large scale, and a sine."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Parameter(3 * torch.randn(10, 30))
        self.read = nn.Parameter(2 * torch.randn(30, 5))

    def forward(self, states):
        return Categorical(logits=(states @ self.embedding).sin() @ self.read)


def convolution():
    first = nn.Unflatten(1, (1, 10)), nn.Conv1d(1, 4, 3, padding=1), nn.LeakyReLU(), nn.Flatten()
    return Layers(*first, nn.Linear(40, 5))


def batch_norm():
    first = nn.Linear(10, 48), nn.BatchNorm1d(48), nn.Mish(), nn.Dropout(0.2)
    return Layers(*first, nn.Linear(48, 24), nn.SiLU(), nn.Linear(24, 5))


PLAIN = {"untrained": None, "MAML": MAML}
FAMILY = PLAIN | {"Meta-SGD": MetaSGD, "ANIL": ANIL, "CAVIA": CAVIA, "ProMP": ProMP}
NETWORKS = {f.__name__: partial(MAML, policy=f) for f in (Waves, convolution, batch_norm)}
ROWS = {
    MDP: FAMILY | NETWORKS | {"reference": partial(MAML, preset="reference")},
    NAVIGATION: FAMILY | {"two-steps": partial(MAML, inner_steps=2, step_decay=0.02)},
    **dict.fromkeys(OTHERS, PLAIN),
    "half-cheetah-dir-adapt-v0": {"MAML": partial(MAML, env_steps=2_000_000)},
}


def run(name, row, seed, path):
    suite, make, start = SUITES[name], ROWS[name][row], time.process_time()
    agent = suite.untrained(seed) if make is None else make(suite.make_env(), seed=seed).learn()
    seconds = time.process_time() - start
    later = result = evaluate(agent, suite, name=row, training_seed=seed)
    if name == MDP and row != "untrained":
        later = evaluate(agent, replace(suite, name="later", updates=3), num_tasks=LATER_TASKS)
    save_results(path.with_suffix(".results"), [result])
    rows = getattr(agent, "metrics", [])
    curve = [each.get("return_after_step_1", each["return_after_adaptation"]) for each in rows]
    steps = {"steps": later.curve.tolist(), "half_widths": later.curve_half_widths.tolist()}
    path.write_text(json.dumps({"seconds": seconds, "curve": curve, **steps}))


def kept(folder, name, row):
    paths = sorted(folder.glob(f"{name} {row} ?.json"))
    results = [load_results(path.with_suffix(".results"))[0] for path in paths]
    return results, [json.loads(path.read_text()) for path in paths]


def report(folder, name):
    controls, _ = kept(folder, name, "untrained")
    for row in ROWS[name]:
        results, runs = kept(folder, name, row)
        if not runs:
            continue
        means, steps = [each.mean for each in results], np.array([each["steps"] for each in runs])
        paired = controls[: len(results)]
        gain = np.round(compare(results, paired).ci95, 3) if paired else "not known"
        falls = -np.diff(steps[:, 1:]) / np.array([each["half_widths"][2:] for each in runs])
        print(
            f"{name} {row}: {np.mean(means):.3f}, by seed {np.round(means, 3)}; gain {gain}; "
            f"at most {max(each['seconds'] for each in runs):.1f} s; "
            f"random {results[0].random}, optimum {results[0].optimal}\n"
            f"    by step {steps.mean(0).round(3)} ± {np.round(runs[0]['half_widths'], 3)}; "
            f"largest fall {falls.max(initial=-np.inf):.2f} half-widths"
        )


def draw(folder, path):
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), (MDP, NAVIGATION), strict=True):
        for index, row in enumerate(row for row in FAMILY if row != "untrained"):
            curves = np.array([each["curve"] for each in kept(folder, name, row)[1]])
            if curves.size:
                x = 1 + np.arange(curves.shape[1])
                axes.plot(x, np.median(curves, 0), f"C{index}", label=row, linewidth=1.2)
                axes.fill_between(x, curves.min(0), curves.max(0), fc=f"C{index}", alpha=0.12)
        axes.set(title=name, xlabel="iteration", ylabel="return after one step")
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_ylim(-60, 0)
    figure.axes[0].legend(title="median and range of seeds", frameon=False, ncols=3)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for pattern, (name, rows) in product(sys.argv[2:] or ["*"], ROWS.items()):
        for row, seed in product(rows, SEEDS):
            path = folder / f"{name} {row} {seed}.json"
            if fnmatchcase(path.stem, pattern) and not path.exists():
                run(name, row, seed, path)
    for name in ROWS:
        report(folder, name)
    draw(folder, folder / "maml-curves.png")
