"""Time every feature through every public interface on one core: python -m benchmarks.speed"""

import json
import multiprocessing
import os
import re
import resource
import subprocess
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy and torch load

import tyro

from benchmarks.speed import agent_cases, env_cases, game_cases, peers
from benchmarks.speed.timing import rate

CASES = {
    case.name: case for case in (*env_cases.cases(), *game_cases.cases(), *agent_cases.cases())
}


def measure(name: str) -> tuple[float, float]:
    """Units a second, and the peak memory in MB of the process and any that it starts."""
    speed = rate(CASES[name].prepare())
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return speed, max(resource.getrusage(who).ru_maxrss for who in whose) / 1024


def main(
    only: str = "",
    jax_python: Path | None = None,
    outside: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Print Markdown tables. Needs Linux.

    Args:
        only: A regular expression that picks cases by name.
        jax_python: A Python that has JaxMARL and gymnax, to compare with.
        outside: JSON of seconds an iteration for peers timed outside the project, by case name.
        plot: Where to draw the comparison.
    """
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rates = {}
    print("| Case | A second | Peak MB |\n|---|--:|--:|", flush=True)
    for name in filter(re.compile(only).search, CASES):
        with multiprocessing.get_context("fork").Pool(1) as process:  # for a peak of its own
            rates[name], peak = process.apply(measure, [name])
        print(
            f"| {name} | {peers.short(rates[name])} {CASES[name].unit} | {peak:.0f} |", flush=True
        )
    jax = {}
    if jax_python:
        command = [jax_python, Path(__file__).with_name("jax_peers.py")]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        jax = json.loads(printed.splitlines()[-1])
    rows = list(peers.comparisons(rates, jax, json.loads(outside.read_bytes()) if outside else {}))
    print(f"\n{peers.table(rows)}")
    if plot:
        peers.draw(rows, plot)


tyro.cli(main)
