"""How `metarl bench` spreads, resumes and records. It needs two idle cores.

python benchmarks/bench_speed.py [workers] [waiting] [resume] [record] [default]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from metarl_agents.benchmark import evaluate

SLOW = '''
import time

class Slow:
    """Takes 10 ms a step: computing, or waiting as for a server."""

    waits = False

    def __init__(self, spec, rng):
        self.rng = rng
        with open("tasks.log", "a") as log:
            log.write(".")

    def act(self, observation):
        end = time.thread_time() + 0.01
        if self.waits:
            time.sleep(0.01)
        while not self.waits and time.thread_time() < end:
            pass
        return self.rng.integers(5)

    def observe(self, step):
        pass

class Waiting(Slow):
    waits = True
'''
TASKS = 300
BENCH = [sys.executable, "-m", "metarl_agents", "bench"]


def timed(folder: Path, *arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    run = subprocess.run(
        [*BENCH, *arguments, "--json"], cwd=folder, capture_output=True, check=True
    )
    return time.perf_counter() - start, run.stdout.decode()


def side_by_side(folder: Path, arguments: list[str], quicker: list[str]) -> None:
    one, first = timed(folder, *arguments, "--workers", "1")
    two, second = timed(folder, *arguments, *quicker)
    print(
        f"{' '.join(arguments)}: {one:.1f} s with one worker, {two:.1f} s with"
        f" {' '.join(quicker) or 'the default'}, {one / two:.2f}x; same result: {first == second}"
    )


def workers(folder: Path, agent: str = "Slow") -> None:
    arguments = ["bandit-k5-n10-v0", f"slow.py:{agent}", "--num-tasks", str(TASKS)]
    side_by_side(folder, arguments, ["--workers", "2"])


def waiting(folder: Path) -> None:
    workers(folder, "Waiting")


def default(folder: Path) -> None:
    for suite in ("mdp-10-v0", "mdp-25-v0", "bandit-k10-n100-v0"):
        side_by_side(folder, [suite], [])


def resume(folder: Path) -> None:
    arguments = ["bandit-k5-n10-v0", "slow.py:Waiting", "--num-tasks", str(TASKS)]
    arguments += ["--workers", "2", "--out", "results.json"]
    (log := folder / "tasks.log").write_text("")
    with subprocess.Popen([*BENCH, *arguments], cwd=folder, stderr=subprocess.DEVNULL) as process:
        while log.stat().st_size < TASKS // 2 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    timed(folder, *arguments)
    print(f"killed halfway: {log.stat().st_size - TASKS} of {TASKS} tasks were played twice")


def record(folder: Path) -> None:
    for agent, suite in (("thompson", "bandit-k5-n100-v0"), ("psrl", "mdp-10-v0")):
        start = time.process_time()
        steps = evaluate(agent, suite, split="train", num_tasks=10_000, record=True).trajectories
        assert steps is not None
        steps.save(path := folder / f"{agent}.npz")
        print(
            f"{agent} on {suite}: {steps.lengths.sum():,} steps played and saved in"
            f" {time.process_time() - start:.1f} CPU s, {path.stat().st_size / 1e6:.0f} MB"
        )


CASES = {case.__name__: case for case in (workers, waiting, resume, record, default)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        Path(name, "slow.py").write_text(SLOW)
        for case in sys.argv[1:] or CASES:
            CASES[case](Path(name))
