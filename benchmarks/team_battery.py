"""Train the PPO teams on fourteen games, and give each one's share of the gap from silent to best.

    python benchmarks/team_battery.py tuning --seeds 100 --set epochs=3
    python benchmarks/team_battery.py junction-easy --team ic3net --seeds 0 1 2 --set mute=True

A game is a half, or a name in one. The halves were fixed before any tuning. Without `--team`, each
game gets the team that the manual says to try first. Each finished run adds a line to `--out`, and
a run that has its line is not made again, so the same command resumes. Give another file after
changing the code. Two games need `pip install mpe2`.
"""

import argparse
import json
import time
from ast import literal_eval
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pettingzoo.utils import aec_to_parallel

import metarl_envs
from metarl_agents import Agent, evaluate


class Game(NamedTuple):
    make: Callable[[], Any]
    team: str
    silent: float
    """The best known without messages."""
    best: float
    """The optimum or, where that is not known, what a scripted team gets."""
    suite: str | None = None
    """Scores the team, in place of the return in its summary."""
    channel: dict[str, Any] = {}  # noqa: RUF012


def ours(module, **arguments):
    return partial(import_module(f"{metarl_envs.__name__}.{module}_v0").parallel_env, **arguments)


def mpe(name):
    return lambda: aec_to_parallel(import_module(f"mpe2.{name}").raw_env())


def junction(level, silent):
    make = ours("traffic_junction", level=level)
    return Game(make, "ic3net", silent, 1, f"traffic-junction-{level}-v0")


SPEAKER = {"num_messages": {"speaker_0": 3}, "hears": {"listener_0": {"speaker_0": 8}}}
BOTH = {"num_messages": 10, "hears": {"agent_0": {"agent_1": 11}, "agent_1": {"agent_0": 11}}}
TUNING = {
    "junction-easy": junction("easy", 0.28),
    "attributes": Game(ours("attributes"), "dial-ppo", 0.276, 1),
    "levers-20": Game(ours("levers", pool=20), "commnet", 0.6478, 1),
    "tiny-hanabi": Game(ours("tiny_hanabi"), "ippo", 8, 10),
    "predator-prey": Game(ours("predator_prey"), "ic3net", 14.52, 4.7, "predator-prey-easy-v0"),
    "riddle-3": Game(ours("switch_riddle"), "dial-ppo", 351 / 729, 540 / 729),
    "speaker-listener": Game(
        mpe("simple_speaker_listener_v4"), "dial-ppo", -17, -10, None, SPEAKER
    ),
}
HELD_OUT = {
    "lewis-16": Game(ours("lewis", num_objects=16, num_messages=16), "dial-ppo", 1 / 16, 1),
    "lewis-bits": Game(
        ours("lewis", num_objects=8, num_messages=2, length=3), "dial-ppo", 1 / 8, 1
    ),
    "colour-digit": Game(ours("colour_digit"), "dial-ppo", 0.036, 4),
    "multi-step": Game(ours("multi_step_digits"), "dial-ppo", 0.102, 1),
    "riddle-4": Game(ours("switch_riddle", num_agents=4), "dial-ppo", 0.561203, 0.780602),
    "junction-medium": junction("medium", 0.037),
    "simple-reference": Game(mpe("simple_reference_v3"), "dial-ppo", -19.3, -10, None, BOTH),
}
HALVES, GAMES = {"tuning": TUNING, "held-out": HELD_OUT}, TUNING | HELD_OUT


def measure(name, team, seed, settings):
    game = GAMES[name]
    agent = Agent(game.make(), algorithm=team, seed=seed, **game.channel | settings)
    start = time.process_time()
    agent.learn()
    seconds, summary = time.process_time() - start, agent.summary()
    value = summary["greedy_return"] if game.suite is None else evaluate(agent, game.suite).mean
    curves = {}
    for key in ("training_return", "greedy_return", "randomness"):
        if curve := [row[key] for row in agent.metrics if key in row]:
            parts = np.array_split(curve, min(8, len(curve)))
            curves[key] = [round(part.mean(), 2) for part in parts]
    return {
        "value": round(value, 4),
        "share": round((value - game.silent) / (game.best - game.silent), 3),
        "return": round(summary["greedy_return"], 3),
        "scrambled": round(summary["scrambled_return"], 3),
        "cpu_seconds": round(seconds, 1),
        "env_steps": agent.env_steps,
        "curves": curves,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="+", help=", ".join([*HALVES, *GAMES]))
    parser.add_argument("--team")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    parser.add_argument("--out", type=Path, default=Path("team_battery.jsonl"))
    given = parser.parse_args()
    settings = {key: literal_eval(value) for key, value in (pair.split("=") for pair in given.set)}
    given.out.touch()
    done, shares = [json.loads(line) for line in given.out.read_text().splitlines()], []
    for name in (name for each in given.games for name in HALVES.get(each, [each])):
        for seed in given.seeds:
            run = {"name": name, "team": given.team or GAMES[name].team}
            run |= {"seed": seed, "settings": settings}
            if (row := next((row for row in done if run.items() <= row.items()), None)) is None:
                row = run | measure(**run)
                with given.out.open("a") as file:
                    print(json.dumps(row), file=file)
            print(json.dumps(row), flush=True)
            shares.append(row["share"])
    print(f"mean share of the gap: {np.mean(shares):.3f}")


if __name__ == "__main__":
    main()
