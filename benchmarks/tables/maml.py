"""MAML and its family on the adaptation suites."""

from dataclasses import replace
from typing import Any

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Problem, Row, Table
from benchmarks.runner.running import by_update
from metarl_agents.benchmark import evaluate

SEEDS = range(3)
FAMILY = ("maml", "meta-sgd", "anil", "cavia", "promp")


def later_steps(agent: Any, suite: Any) -> dict[str, Any]:
    """The second and third updates, on fewer tasks, where the suite has only one."""
    longer = replace(suite, name="later", updates=3)
    return by_update(evaluate(agent, longer, num_tasks=500), "later")


def with_untrained(problem: Any, agent: str, seeds: Any = SEEDS, **settings: Any) -> Row:
    control = Row(problem, "untrained", seeds=seeds)
    return Row(problem, agent, settings, seeds=seeds, beside={"untrained": control})


def columns(**more: Any) -> dict[str, Any]:
    return {
        "suite": c.problem,
        "agent": c.agent,
        "before": c.mean("after_0"),
        "after one step, seeds from 0": c.each(),
        **more,
        "untrained": c.of("untrained", c.mean()),
        "gain": c.gain("untrained", "+.3f"),
        "env steps": c.env_steps,
        "most CPU s": c.cpu_seconds,
    }


MDP, NAVIGATION = Problem("mdp-adapt-v0", extra=later_steps), "navigation-adapt-v0"
OTHERS = ("garnet-adapt-v0", "grid-adapt-v0", "bandit-adapt-v0", "gaussian-bandit-adapt-v0")

mdp = Table(
    [with_untrained(MDP, agent) for agent in FAMILY],
    columns(two=c.mean("later_2"), three=c.mean("later_3")),
)
navigation = Table(
    [with_untrained(NAVIGATION, "maml")], columns(two=c.mean("after_2"), three=c.mean("after_3"))
)
others = Table(
    [
        *(with_untrained(suite, "maml") for suite in OTHERS),
        with_untrained("half-cheetah-dir-adapt-v0", "maml", [0]),
    ],
    columns(),
)

# Each of MAML's departures from its paper, undone, on seed 100 and so on validation tasks.
UNDONE = [{}, {"immediate_share": None}, {"uniform_bonus": None}, {"kl_decay": 1.0}]
UNDONE += [{"first_order": True}]
ablation = Table(
    [
        Row(suite, "maml", {"iterations": iterations, **settings}, seeds=[100])
        for suite, iterations, alone in (
            ("mdp-adapt-v0", 100, {"average_visits": False}),
            ("grid-adapt-v0", 100, {"average_visits": False}),
            (NAVIGATION, 40, {"baseline": "robust"}),
        )
        for settings in (*UNDONE, alone)
    ],
    {"suite": c.problem, "agent": c.agent, "after one step": c.each()},
)
