"""RIAL and DIAL with their defaults on every game: a table of each seed, with env steps.

    python benchmarks/comm_games.py lewis riddle-3           # some groups; all if none is named
    python benchmarks/comm_games.py mpe --seeds 1 --iterations 1000
    python benchmarks/comm_games.py mnist --mnist FOLDER     # MNIST's standard files
    python benchmarks/comm_games.py reference --picture curves.png

Each finished run is kept under --out, so an interrupted command goes on where it stopped.
"""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import tyro
from pettingzoo.utils import aec_to_parallel

from metarl_agents import DIAL, RIAL, evaluate
from metarl_agents.benchmark import GameSuite
from metarl_agents.riddle.baselines import LastDay
from metarl_envs import colour_digit_v0, lewis_v0, multi_step_digits_v0, switch_riddle_v0
from metarl_envs.files import atomic_write

Group = Literal[
    "lewis", "riddle-3", "days", "new", "riddle-4", "search", "larger", "reference", "mpe",
    "digits", "mnist",
]  # fmt: skip
PAPER = {("RIAL", 3): 1.0, ("DIAL", 3): 1.0, ("RIAL", 4): 0.92, ("DIAL", 4): 0.90}
"""Read off Figure 4 of Foerster et al. 2016."""


class Line(NamedTuple):
    group: str
    name: str
    make: Callable[[], Any]
    seeds: int
    settings: dict[str, Any] = {}  # noqa: RUF012


def riddle(prisoners: int, **arguments: Any) -> Callable[[], Any]:
    return partial(switch_riddle_v0.parallel_env, num_agents=prisoners, **arguments)


def new_game(name: str) -> Any:
    return getattr(import_module("comm_new_games"), name)()


def mpe(name: str) -> Any:
    """The same games as `parallel_env()` gives, sooner for want of its checking wrappers."""
    return aec_to_parallel(import_module(f"mpe2.{name}").raw_env())


def lines(mnist: Path | None) -> Iterator[Line]:
    for objects, messages, length in ((8, 8, 1), (16, 16, 1), (8, 2, 3)):
        make = partial(
            lewis_v0.parallel_env, num_objects=objects, num_messages=messages, length=length
        )
        yield Line("lewis", f"Lewis, {objects} objects, {length} of {messages} messages", make, 10)
    yield Line("riddle-3", "riddle, 3 prisoners", riddle(3), 10)
    for days in (3, 4, 5, 7, 8, 9):
        yield Line("days", f"riddle, 3 prisoners, {days} days", riddle(3, max_cycles=days), 3)
    for name in ("larger_card", "chain", "corridor", "census", "spectrum"):
        yield Line("new", name.replace("_", " "), partial(new_game, name), 3)
    yield Line("riddle-4", "riddle, 4 prisoners", riddle(4), 5)
    for count in (3, 4):
        name = f"riddle, {count} prisoners"
        yield Line("search", f"{name}, search", riddle(count), 5, {"preset": "search"})
        yield Line("reference", f"{name}, reference", riddle(count), 3, {"preset": "reference"})
    for count in (5, 6):
        yield Line("larger", f"riddle, {count} prisoners", riddle(count), 1)
    channel = {"num_messages": {"speaker_0": 3}, "hears": {"listener_0": {"speaker_0": 8}}}
    make = partial(mpe, "simple_speaker_listener_v4")
    yield Line("mpe", "simple_speaker_listener", make, 3, channel)
    hears = {"agent_0": {"agent_1": 11}, "agent_1": {"agent_0": 11}}
    make = partial(mpe, "simple_reference_v3")
    yield Line("mpe", "simple_reference", make, 3, {"num_messages": 10, "hears": hears})
    for name, game in (("colour-digit", colour_digit_v0), ("multi-step", multi_step_digits_v0)):
        yield Line("digits", name, game.parallel_env, 3)
        if mnist is not None:
            yield Line("mnist", f"{name}, MNIST", partial(game.parallel_env, mnist=str(mnist)), 3)


def train(line: Line, learner: Any, seed: int, settings: dict[str, Any], out: Path) -> Any:
    words = [*line.name.replace(",", "").split(), learner.__name__, seed]
    path = out / ("-".join(map(str, [*words, settings.get("iterations", "whole")])) + ".json")
    if not path.exists():
        wall, start = time.perf_counter(), time.process_time()
        agent = learner(line.make, seed=seed, **line.settings, **settings).learn()
        run = {"cpu": time.process_time() - start, "wall": time.perf_counter() - wall}
        run |= agent.summary() | {"epochs": agent.iteration, "env_steps": agent.env_steps}
        run["curve"] = [[row["iteration"], row["score"]] for row in agent.metrics if "score" in row]
        env = line.make()
        if line.group in ("digits", "mnist"):
            suite = GameSuite("held-out-v0", env.held_out, num_tasks=10_000)
            run["held_out"] = evaluate(agent, suite).mean / float(env.optimal_value)
        if line.group == "days":
            run["last_day"] = float(env.exact_value(LastDay(env.rules)) / env.optimal_value)
        atomic_write(path, json.dumps(run).encode())
    return json.loads(path.read_text())


def row(name: str, learner: str, runs: list[Any]) -> str:
    def each(key: str, form: str, unit: float = 1) -> str:
        return " ".join(format(run[key] / unit, form) for run in runs)

    key = "share_of_optimum" if "share_of_optimum" in runs[0] else "greedy_return"
    notes = [
        f" ({extra} {each(extra, '.3f')})" for extra in ("held_out", "last_day") if extra in runs[0]
    ]
    scrambled = np.median([run["scrambled_return"] / run.get("oracle_return", 1) for run in runs])
    cells = name, learner, each(key, ".4g") + "".join(notes), f"{scrambled:.2f}"
    seconds = f"{max(run['cpu'] for run in runs):.0f}"
    return f"| {' | '.join([*cells, each('env_steps', '.0f', 1e3), seconds])} |"


def draw(results: dict[tuple[str, str], list[Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.2 * len(results), 2.8), layout="constrained")
    grid = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, ((name, learner), runs) in zip(grid, results.items(), strict=True):
        for run in runs:
            axes.plot(*np.transpose(run["curve"]), "C0", linewidth=1)
        for count in (3, 4):
            if f"{count} prisoners" in name:
                axes.axhline(PAPER[learner, count], color="C1", linestyle="--", label="paper's end")
                axes.legend(loc="lower right")
        axes.set(title=f"{learner}: {name}", xlabel="epochs", ylim=(-0.05, 1.05))
        axes.title.set_size(9)
    grid[0].set_ylabel("share of the optimum")
    figure.savefig(path, dpi=90)


def main(
    groups: tyro.conf.Positional[tuple[Group, ...]] = (),
    learners: tuple[Literal["RIAL", "DIAL"], ...] = ("RIAL", "DIAL"),
    only: str = "",
    seeds: int | None = None,
    iterations: int | None = None,
    workers: int = 1,
    mnist: Path | None = None,
    out: Path = Path("runs/comm-games"),
    picture: Path | None = None,
) -> None:
    """`only` keeps the lines whose name holds it. CPU seconds leave out those of other workers."""
    out.mkdir(parents=True, exist_ok=True)
    print("| game | team | seeds 0, 1, ... | scrambled | thousands of env steps | most CPU s |")
    print("|---|---|---|---|---|---|")
    settings, results = (
        {"workers": workers} | ({"iterations": iterations} if iterations else {}),
        {},
    )
    for line in lines(mnist):
        if (groups and line.group not in groups) or only not in line.name:
            continue
        for name in learners:
            learner = {"RIAL": RIAL, "DIAL": DIAL}[name]
            runs = [
                train(line, learner, seed, settings, out) for seed in range(seeds or line.seeds)
            ]
            results[line.name, name] = runs
            print(row(line.name, name, runs), flush=True)
    if picture is not None:
        draw(results, picture)


if __name__ == "__main__":
    tyro.cli(main)
