"""Kill `metarl train` at random moments; each run must resume to the uninterrupted files.

    python benchmarks/kill_resume.py --kills 50

The runs are tiny and write a checkpoint every iteration. Half of the kills come from outside after
a random time. A write is too short to hit that way, so the others are aimed at one chosen at
random: SIGKILL just before its file is renamed, or the system's own SIGXFSZ halfway through its
bytes. The runs are forked from this process, which spares each the import of torch. POSIX only.
"""

import contextlib
import io
import itertools
import multiprocessing
import os
import random
import resource
import shlex
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro
from pettingzoo.utils import BaseParallelWrapper

from metarl_agents.cli import main as metarl
from metarl_agents.importing import import_object
from metarl_envs import switch_riddle_v0

HERE = shlex.quote(str(Path(__file__).resolve()))
MINE = shlex.quote(str(Path(__file__).resolve().parents[1] / "tests/runs/fixtures/mine.py"))
FAMILY = "--iterations 10 --tasks 4 --episodes 4 --hidden-sizes 8 --horizon 3"
MEMORY = "--iterations 10 --tasks 8 --trial-episodes 3 --hidden-size 8 --minibatches 2"
TEAM = "--iterations 15 --width 8 --batch-size 4 --target-every 4 --score-every 5 --score-games 8"
PPO_TEAM = TEAM.replace(" --target-every 4", "")
PPO_TEAMS = ("ippo", "mappo", "dial-ppo", "commnet", "ic3net", "tarmac")
RUNS = {
    **{name: f"{name} {FAMILY}" for name in ("maml", "meta-sgd", "anil", "cavia", "promp")},
    **{name: f"{name} {MEMORY}" for name in ("rl2", "rl3", "varibad", "multi-task-ppo")},
    **{name: f"{name} {TEAM}" for name in ("rial", "dial")},
    **{name: f"{name} {PPO_TEAM}" for name in PPO_TEAMS},
    "own": f"{MINE}:Mine --env {MINE}:mine/Coin-v0 --env-steps 40",
    "maml-workers": f"maml {FAMILY} --env {HERE}:normalised --lanes 8 --workers 2",
    "rl2-workers": f"rl2 {MEMORY} --env {HERE}:normalised --lanes 8 --workers 2",
    "rial-workers": f"rial {TEAM} --env {HERE}:wrapped_riddle --lanes 4 --workers 2",
}
WAYS = ("SIGKILL", "before a rename", "SIGTERM", "in mid-file", "SIGINT", "in mid-file")
FEWEST_WRITES = 10  # every run above writes at least this many checkpoints


def normalised(horizon: int = 3) -> gym.Env[Any, Any]:
    return gym.wrappers.NormalizeObservation(gym.make("metarl/TabularMDP-v0", horizon=horizon))


def wrapped_riddle() -> Any:
    return BaseParallelWrapper(switch_riddle_v0.parallel_env())


def train(name: str, home: Path) -> int:
    """The same command every time, since a run records it; only the working directory differs."""
    home.mkdir(exist_ok=True)
    with contextlib.chdir(home), contextlib.redirect_stdout(io.StringIO()):
        return metarl(shlex.split(f"train {RUNS[name]} --checkpoint-seconds 0 --out run"))


def aimed(way: str, rng: random.Random) -> Callable[[str, tuple[Any, ...]], None]:
    """An audit hook that ends this process inside one of its writes to the run folder."""
    chosen, writes, share = rng.randrange(FEWEST_WRITES), itertools.count(), rng.random()
    file = rng.choice([".partial", ".partial", "metrics.jsonl"])

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if way == "before a rename" and event == "os.rename" and next(writes) == chosen:
            os.kill(os.getpid(), signal.SIGKILL)
        opened = event == "open" and str(arguments[0]).endswith(file)
        if way == "in mid-file" and opened and next(writes) == chosen:
            held = Path(arguments[0]).stat().st_size if Path(arguments[0]).exists() else 0
            limit = held + 1 + int(share * (40 if file == "metrics.jsonl" else 400))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    return hook


def train_and_exit(name: str, home: Path, hook: Any) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    sys.stderr = io.StringIO()
    if hook is not None:
        sys.addaudithook(hook)
    os._exit(train(name, home))


def start(name: str, home: Path, hook: Any = None) -> multiprocessing.process.BaseProcess:
    fork = multiprocessing.get_context("fork")
    process = fork.Process(target=train_and_exit, args=(name, home, hook))
    process.start()
    return process


def killed(name: str, way: str, seconds: float, rng: random.Random, scratch: str) -> Path:
    """The working directory of a run that was ended in that way. One that outran it is no kill."""
    for _ in range(100):
        home = Path(tempfile.mkdtemp(dir=scratch))
        process = start(name, home, None if way.startswith("SIG") else aimed(way, rng))
        if way.startswith("SIG"):
            process.join(rng.uniform(0, seconds))
            if process.is_alive() and process.pid is not None:
                os.kill(process.pid, signal.Signals[way])
        process.join()
        if process.exitcode != 0:
            return home
    raise SystemExit(f"{name} could not be killed: {way}")


def contents(home: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (home / "run").glob("*")}


def stage(files: dict[str, bytes]) -> str:
    """Where the kill landed, from what it left."""
    torn = not (files.get("metrics.jsonl") or b"\n").endswith(b"\n")
    if torn or any(name.endswith(".partial") for name in files):
        return "inside a write"
    if "checkpoint.safetensors" not in files:
        return "before the first checkpoint"
    return "between writes"


def main(kills: int = 50, seed: int = 0, runs: tuple[str, ...] = tuple(RUNS)) -> int:
    """Exit with 1 if a resumed run differs in any byte, or under a fifth were inside a write."""
    for file in (HERE, MINE):  # a run lists the loaded files, and all runs share this process's
        import_object(f"{shlex.split(file)[0]}:__name__")
    rng = random.Random(seed)
    tally: Counter[str] = Counter()
    wrong = 0
    with tempfile.TemporaryDirectory() as scratch:
        expected, seconds = {}, {}
        for name in runs[:kills]:
            if train(name, Path(scratch, name)) != 0:
                return 1
            expected[name] = contents(Path(scratch, name))
            began = time.monotonic()
            start(name, Path(scratch, f"{name}-timed")).join()
            seconds[name] = time.monotonic() - began
        for kill in range(kills):
            name, way = runs[kill % len(runs)], WAYS[kill % len(WAYS)]
            home = killed(name, way, seconds[name], rng, scratch)
            tally.update([name, way, stage(contents(home))])
            if train(name, home) != 0 or contents(home) != expected[name]:
                wrong += 1
                print(f"kill {kill}: {name}, ended by {way}, resumed to other files")
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    print(f"{kills - wrong} of {kills} killed runs resumed to the uninterrupted files")
    return 1 if wrong or tally["inside a write"] < kills // 5 else 0


if __name__ == "__main__":
    sys.exit(tyro.cli(main))
