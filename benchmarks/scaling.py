"""How whole commands scale with cores and iterations: python benchmarks/scaling.py

Needs Linux and two idle cores. Thread settings are left at their defaults.
"""

import os
import subprocess
import sys
import tempfile
import time

ON_ONE_AND_TWO_CORES = [
    "train maml",
    "train maml --env metarl/Navigation2D-v0 --iterations 20",
    "train rial --preset reference --iterations 500",
    "bench mdp-10-v0",
    "sweep maml --env metarl/Navigation2D-v0 --iterations 30 --seeds 0 1 2 3",
]
SHORT_AND_LONG = {"train maml": 200, "train rial --preset reference": 500}


def run(command: str, cores: int) -> tuple[float, float]:
    """Seconds from start to exit, and the peak memory in MB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "metarl_agents", *command.split()],
            cwd=folder,
            env={key: value for key, value in os.environ.items() if "NUM_THREADS" not in key},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"metarl {command} failed")
        return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    print("| `metarl …` | One core, s | Two cores, s | Gain |\n|---|--:|--:|--:|")
    for command in ON_ONE_AND_TWO_CORES:
        rounds = [[run(command, cores)[0] for cores in (1, 2)] for _ in range(2)]
        one, two = map(min, zip(*rounds, strict=True))
        print(f"| `{command}` | {one:.1f} | {two:.1f} | {one / two:.2f}x |", flush=True)
    print("\n| `metarl …` | Seconds | Peak MB |\n|---|--:|--:|")
    for command, short in SHORT_AND_LONG.items():
        for whole in (f"{command} --iterations {count}" for count in (short, 10 * short)):
            seconds, peak = run(whole, 1)
            print(f"| `{whole}` | {seconds:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
