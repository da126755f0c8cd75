"""Kill `metarl train` at random moments; each run must resume to the uninterrupted files.

    python benchmarks/kill_resume.py --kills 50

The runs are tiny and write a checkpoint every iteration, so that many kills land inside a write.
They are forked from this process, which spares each the import of torch. POSIX only.
"""

import contextlib
import io
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import tyro

from metarl_agents.cli import main as metarl

RUNS = {
    "maml": "--iterations 20 --tasks 4 --episodes 4 --hidden-sizes 8 --env-args horizon=3",
    "rial": "--iterations 30 --width 8 --batch-size 4 --target-every 4 --score-every 5",
    "dial": "--iterations 30 --width 8 --batch-size 4 --target-every 4 --score-every 5",
}
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def train(algorithm: str, home: Path) -> int:
    """The same command every time, since a run records it; only the working directory differs."""
    command = f"train {algorithm} {RUNS[algorithm]} --checkpoint-seconds 0 --out run"
    home.mkdir(exist_ok=True)
    with contextlib.chdir(home), contextlib.redirect_stdout(io.StringIO()):
        return metarl(command.split())


def train_and_exit(algorithm: str, home: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    sys.stderr = io.StringIO()
    os._exit(train(algorithm, home))


def start(algorithm: str, home: Path) -> multiprocessing.process.BaseProcess:
    process = multiprocessing.get_context("fork").Process(
        target=train_and_exit, args=(algorithm, home)
    )
    process.start()
    return process


def contents(home: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (home / "run").glob("*")}


def stage(files: dict[str, bytes]) -> str:
    """Where the kill landed, from what it left."""
    if any(name.endswith(".partial") for name in files):
        return "inside a write"
    if "checkpoint.safetensors" not in files:
        return "before the first checkpoint"
    return "between writes"


def main(kills: int = 50, seed: int = 0) -> int:
    """Exit with 1 if any resumed run differs from the uninterrupted one in any byte."""
    rng = random.Random(seed)
    tally: Counter[str] = Counter()
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        expected, seconds = {}, {}
        for algorithm in RUNS:
            if train(algorithm, Path(scratch, algorithm)) != 0:
                return 1
            expected[algorithm] = contents(Path(scratch, algorithm))
            began = time.monotonic()
            start(algorithm, Path(scratch, f"{algorithm}-timed")).join()
            seconds[algorithm] = time.monotonic() - began
        for kill in range(kills):
            algorithm, number = list(RUNS)[kill % len(RUNS)], SIGNALS[kill % len(SIGNALS)]
            while True:  # a run that ends before its signal is not a kill
                home = Path(tempfile.mkdtemp(dir=scratch))
                process = start(algorithm, home)
                process.join(rng.uniform(0, seconds[algorithm]))
                if process.is_alive() and process.pid is not None:
                    os.kill(process.pid, number)
                process.join()
                if process.exitcode != 0:
                    break
            tally.update([algorithm, number.name, stage(contents(home))])
            if train(algorithm, home) != 0 or contents(home) != expected[algorithm]:
                wrong += 1
                print(f"kill {kill}: {algorithm} after {number.name} resumed to other files")
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    print(f"{kills - wrong} of {kills} killed runs resumed to the uninterrupted files")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
