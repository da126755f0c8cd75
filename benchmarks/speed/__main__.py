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

from benchmarks.speed import agent_cases, env_cases, game_cases
from benchmarks.speed.timing import rate
from benchmarks.tables.speed import TIMINGS, short

CASES = {
    case.name: case for case in (*env_cases.cases(), *game_cases.cases(), *agent_cases.cases())
}


def measure(name: str) -> tuple[float, float]:
    """Units a CPU second, and the peak memory in MB of the process and any that it starts."""
    speed = rate(CASES[name].prepare())
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return speed, max(resource.getrusage(who).ru_maxrss for who in whose) / 1024


def printed(*command: str | Path) -> str:
    """The last line of a command's output."""
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines()[-1]


def main(only: str = "", jax_python: Path | None = None, save: bool = False) -> None:
    """Print a Markdown table. Needs Linux.

    Args:
        only: A regular expression that picks cases by name.
        jax_python: A Python that has the jax extra, to time the JAX envs and peers next.
        save: Store the timings, for `python -m benchmarks write` to put in the manual.
    """
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    timings = {}

    def note(name: str, speed: float, unit: str, peak: float | None = None) -> None:
        megabytes = None if peak is None else round(peak)
        timings[name] = {"rate": float(f"{speed:.4g}"), "unit": unit, "peak_mb": megabytes}
        print(f"| {name} | {short(speed)} {unit} | {megabytes or ''} |", flush=True)

    print("| Case | A CPU second | Peak MB |\n|---|--:|--:|", flush=True)
    for name in filter(re.compile(only).search, CASES):
        with multiprocessing.get_context("fork").Pool(1) as process:  # for a peak of its own
            speed, peak = process.apply(measure, [name])
        note(name, speed, CASES[name].unit, peak)
    if jax_python:
        answer = printed(jax_python, "-m", "benchmarks.speed.jax_peers", only)
        for name, row in json.loads(answer).items():
            note(name, *row)
    if save:
        commit = printed("git", "rev-parse", "--short", "HEAD")
        stored = json.loads(TIMINGS.read_bytes())
        stored |= {name: row | {"commit": commit} for name, row in timings.items()}
        lines = (f"{json.dumps(name)}: {json.dumps(row)}" for name, row in sorted(stored.items()))
        TIMINGS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


tyro.cli(main)
