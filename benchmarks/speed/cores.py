"""Whole commands on one core and on two, by the clock: python -m benchmarks.speed.cores

Needs Linux and two idle cores. Thread settings are left at their defaults.
"""

import os
import subprocess
import sys
import tempfile
import time

ON_ONE_AND_TWO_CORES = [
    "train rl2 --iterations 30 --threads CORES",
    "train ic3net --env metarl/TrafficJunction-v0 --iterations 60 --threads CORES",
    "train maml --env metarl/Navigation2D-v0 --iterations 30 --threads CORES",
    "bench mdp-25-v0",
    "sweep maml --env metarl/Navigation2D-v0 --iterations 30 --seeds 0 1 2 3",
]


def run(command: str, cores: int) -> float:
    """Seconds from start to exit."""
    allowed, command = sorted(os.sched_getaffinity(0))[:cores], command.replace("CORES", str(cores))
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "metarl_agents", *command.split()],
            check=True,
            cwd=folder,
            env={key: value for key, value in os.environ.items() if "NUM_THREADS" not in key},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        return time.perf_counter() - start


def main() -> None:
    print("| `metarl …` | One core, s | Two cores, s | Gain |\n|---|--:|--:|--:|")
    for command in ON_ONE_AND_TWO_CORES:
        rounds = [[run(command, cores) for cores in (1, 2)] for _ in range(2)]
        one, two = map(min, zip(*rounds, strict=True))
        print(f"| `{command}` | {one:.1f} | {two:.1f} | {one / two:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
