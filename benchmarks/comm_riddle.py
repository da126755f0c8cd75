"""The comparison of Foerster et al. on the switch riddle, with default settings and exact scores.

    python benchmarks/comm_riddle.py               # the table and docs/images/rial-dial-riddle.png
    python benchmarks/comm_riddle.py --prisoners 3

Each finished run is kept under --out, so an interrupted command goes on where it stopped.
"""

import json
import time
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import tyro
from matplotlib.figure import Figure

from metarl_agents import DIAL, RIAL
from metarl_envs import switch_riddle_v0
from metarl_envs.files import atomic_write


class Variant(NamedTuple):
    prisoners: int
    name: str
    paper: float  # read off its Figure 4
    seeds: int


VARIANTS = [
    Variant(3, "RIAL", 1.00, 10),
    Variant(3, "DIAL", 1.00, 10),
    Variant(3, "RIAL, no sharing", 0.98, 10),
    Variant(3, "DIAL, no sharing", 1.00, 10),
    Variant(3, "RIAL, no channel", 0.72, 10),
    Variant(4, "RIAL", 0.92, 5),
    Variant(4, "DIAL", 0.90, 5),
    Variant(4, "RIAL, no channel", 0.73, 5),
    Variant(4, "RIAL, no sharing", 0.72, 3),
    Variant(4, "DIAL, no sharing", 0.89, 3),
]


def train(variant: Variant, seed: int, out: Path) -> dict:
    path = (
        out / f"{variant.name.replace(',', '').replace(' ', '-')}-{variant.prisoners}-{seed}.json"
    )
    if not path.exists():
        bits = 0 if "no channel" in variant.name else 1
        env = switch_riddle_v0.parallel_env(num_agents=variant.prisoners, message_bits=bits)
        algorithm = DIAL if variant.name.startswith("DIAL") else RIAL
        start = time.process_time()
        agent = algorithm(env, seed=seed, share_parameters="no sharing" not in variant.name).learn()
        run = {
            "seconds": time.process_time() - start,
            "score": agent.summary()["score"],
            "curve": [[row["iteration"], row["score"]] for row in agent.metrics if "score" in row],
        }
        atomic_write(path, json.dumps(run).encode())
    return json.loads(path.read_text())


def draw(results: dict[Variant, list[dict]], path: Path) -> None:
    sizes = sorted({variant.prisoners for variant in results})
    names = list(dict.fromkeys(variant.name for variant in VARIANTS))
    figure = Figure(figsize=(12, 2.6 * len(sizes)), layout="constrained")
    grid = figure.subplots(len(sizes), len(names), sharey=True, squeeze=False)
    for variant, runs in results.items():
        axes = grid[sizes.index(variant.prisoners), names.index(variant.name)]
        for run in runs:
            epochs, scores = np.transpose(run["curve"])
            best = np.maximum.accumulate(scores)
            axes.plot(epochs, best, "C0", linewidth=1, alpha=0.7, marker=".", markevery=[-1])
        axes.axhline(
            variant.paper, color="C1", linestyle="--", linewidth=1, label="paper, at its end"
        )
        axes.set(title=f"{variant.name}, {variant.prisoners}", xlabel="epochs", ylim=(-0.05, 1.05))
    for row in grid:
        row[0].set_ylabel("best score so far")
    grid[0, -1].legend(loc="lower right")
    figure.savefig(path, dpi=90)


def main(
    prisoners: tuple[Literal[3, 4], ...] = (3, 4),
    out: Path = Path("runs/comm-riddle"),
    picture: Path = Path("docs/images/rial-dial-riddle.png"),
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    print("| prisoners | team | paper | median | seeds 0, 1, ... | CPU seconds: median, most |")
    print("|---|---|---|---|---|---|")
    results = {}
    for variant in (variant for variant in VARIANTS if variant.prisoners in prisoners):
        runs = results[variant] = [train(variant, seed, out) for seed in range(variant.seeds)]
        scores, seconds = ([run[key] for run in runs] for key in ("score", "seconds"))
        each = " ".join(f"{score:.3f}" for score in scores)
        each = f"exactly 1 on all {len(runs)}" if min(scores) == 1 else each
        print(
            f"| {variant.prisoners} | {variant.name} | {variant.paper:.2f} "
            f"| {np.median(scores):.3f} | {each} | {np.median(seconds):.1f}, {max(seconds):.1f} |",
            flush=True,
        )
    draw(results, picture)


if __name__ == "__main__":
    tyro.cli(main)
