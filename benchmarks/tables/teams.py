"""The PPO teams. Their defaults were chosen on `tuning` alone."""

import os
from importlib import import_module
from typing import Any

from pettingzoo.utils import aec_to_parallel

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Problem, Row, Table
from benchmarks.tables import comm_games
from metarl_agents.benchmark import GameSuite

SEEDS = range(3)


def mpe_game(name: str) -> Any:
    """The same game as `parallel_env()` gives, sooner for want of its checking wrappers."""
    return aec_to_parallel(import_module(f"mpe2.{name}").raw_env())


def mpe(name: str, module: str, silent: float, **channel: Any) -> Problem:
    suite = GameSuite(name, mpe_game, num_tasks=500, env_args={"name": module}, **channel)
    return Problem(suite, floor=silent, best=-10, settings=channel, needs=("mpe2",))


def mnist(name: str, env_id: str, silent: float) -> Problem:
    """$MNIST is a folder of its standard files. "mean" is the score on held-out images."""
    arguments = {"mnist": os.environ.get("MNIST"), "split": "test"}
    suite = GameSuite(
        name, env_id, num_tasks=10_000, env_args=arguments, train_args={"split": "train"}
    )
    return Problem(suite, score="greedy_return", floor=silent, needs=("$MNIST",))


# A floor is the best known without messages. A best is the optimum or, where that is not known,
# what a scripted team gets. "greedy_return" is on the training env, where a suite holds data out.
JUNCTION = Problem("traffic-junction-easy-v0", floor=0.28)
JUNCTION_MEDIUM = Problem("traffic-junction-medium-v0", floor=0.037)
ATTRIBUTES = Problem("attributes-v0", score="greedy_return", floor=0.276)
LEVERS = Problem(
    GameSuite(
        "levers-20", "metarl/Levers-v0", num_tasks=10_000, env_args={"pool": 20}, first_batch=500
    ),
    floor=0.6478,
)
HANABI = Problem("tiny-hanabi-v0", floor=8)
PREDATOR_PREY = Problem("predator-prey-easy-v0", floor=14.52, best=4.7)
COLOUR_DIGIT = Problem("colour-digit-v0", score="greedy_return", floor=0.036)
MULTI_STEP = Problem("multi-step-digits-v0", score="greedy_return", floor=0.102)
MULTI_STEP_MNIST = mnist("multi-step-mnist", "metarl/MultiStepDigits-v0", 0.11)
SIMPLE_REFERENCE = mpe(
    "simple-reference",
    "simple_reference_v3",
    -17.7,
    num_messages=10,
    hears={"agent_0": {"agent_1": 11}, "agent_1": {"agent_0": 11}},
)
SMALL = [
    Problem(GameSuite(name.replace("_", "-"), getattr(comm_games, name), optimal=1), floor=silent)
    for name, silent in (
        ("larger_card", 0.6),
        ("chain", 1 / 4),
        ("corridor", 1 / 7),
        ("census", 7 / 27),
        ("spectrum", 1 / 6),
    )
]


def with_muted(problem: Problem, team: str, seeds: Any = SEEDS, **settings: Any) -> Row:
    muted = Row(problem, team, settings | {"mute": True}, seeds=seeds)
    return Row(problem, team, settings, seeds=seeds, beside={"muted": muted})


def riddle(prisoners: int) -> Row:
    """Its floor is what the silent `last-day` earns."""
    silent = Row(f"switch-{prisoners}-v0", "last-day")
    problem = Problem(silent.problem.suite, floor=silent.values()[0])
    return Row(problem, "dial-ppo", beside={"last-day": silent})


COLUMNS = {
    "game": c.problem,
    "team": c.agent,
    "seeds from 0": c.each(),
    "muted": c.of("muted", c.each()),
    "best known silent": lambda row: c.number(row.problem.floor),
    "share of the gap": c.mean("share"),
    "return": c.mean("greedy_return"),
    "scrambled": c.mean("scrambled_return"),
    "env steps": c.env_steps,
    "most CPU s": c.cpu_seconds,
}
FOOTER = c.share_footer("game", "share of the gap")

tuning = Table(
    [
        with_muted(JUNCTION, "ic3net"),
        with_muted(PREDATOR_PREY, "ic3net"),
        with_muted(LEVERS, "commnet"),
        Row(HANABI, "ippo"),
        with_muted(ATTRIBUTES, "dial-ppo"),
        Row(Problem("lewis-16-v0", floor=1 / 16), "dial-ppo", seeds=SEEDS),
        Row(Problem("lewis-8-bits-v0", floor=1 / 8), "dial-ppo", seeds=SEEDS),
        Row(COLOUR_DIGIT, "dial-ppo"),
        Row(MULTI_STEP, "dial-ppo"),
        with_muted(MULTI_STEP_MNIST, "dial-ppo"),
        riddle(4),
        riddle(5),
    ],
    COLUMNS,
    FOOTER,
)
held_out = Table(
    [
        *(Row(game, "dial-ppo") for game in SMALL),
        riddle(3),
        riddle(6),
        Row(JUNCTION_MEDIUM, "ic3net"),
        Row(SIMPLE_REFERENCE, "dial-ppo"),
    ],
    COLUMNS,
    FOOTER,
)
further = Table(
    [
        with_muted(SIMPLE_REFERENCE, "commnet"),
        Row(JUNCTION_MEDIUM, "ic3net", {"env_steps": 8_000_000}),
    ],
    COLUMNS,
)
language = Table(
    [Row(game, "dial-ppo", seeds=SEEDS) for game in (ATTRIBUTES, MULTI_STEP_MNIST)],
    {"DialPPO on": c.problem, "in training": c.each(), "held out": c.each("mean")}
    | {key: c.mean(key, ".2f") for key in ("topsim", "posdis", "bosdis")},
)
