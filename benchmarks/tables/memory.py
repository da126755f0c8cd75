"""RL² and its relatives. Defaults are chosen on the battery's first half alone."""

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Problem, Row, Table
from benchmarks.tables import _memory_problems as memory_problems
from metarl_agents.benchmark import SUITES

SEEDS = range(3)
POPGYM = ("position-cartpole", "repeat-previous")
COLUMNS = {
    "problem": c.problem,
    "agent": c.agent,
    "seeds from 0": c.each(),
    "±": c.over(max, "half_width", ".2g"),
    "for comparison": None,
    "the paper": c.published("RL²"),
    "env steps": c.env_steps,
    "most CPU s": c.cpu_seconds,
}


def half(problems: dict) -> Table:
    rows = [
        Row(Problem(make(), needs=("popgym",) * (name in POPGYM)), "rl2", seeds=SEEDS)
        for name, make in problems.items()
    ]
    return Table(rows, COLUMNS)


tuning, held_out = half(memory_problems.TUNING), half(memory_problems.HELD_OUT)

rl3 = Table(
    [
        Row(name, "rl3", seeds=SEEDS, beside={"index": Row(name, "bayes-index")})
        for name in SUITES
        if name.startswith(("mdp-", "bandit-")) and "adapt" not in name
    ],
    {
        "RL³ on": c.problem,
        "seeds from 0": c.each(),
        "`bayes-index`": c.of("index", c.each()),
        "difference": c.gain("index", "+.2f"),
        "most CPU s": c.cpu_seconds,
    },
)

AGENTS = (
    ("rl2", {}),
    ("varibad", {}),
    ("multi-task-ppo", {}),
    ("multi-task-ppo", {"sees_task": True}),
)
controls = Table(
    [
        Row(suite, agent, settings, seeds=SEEDS)
        for suite in ("varibad-grid-v0", "semi-circle-v0", "half-cheetah-vel-v0")
        for agent, settings in AGENTS
    ],
    {key: COLUMNS[key] for key in COLUMNS if key not in ("for comparison", "the paper")},
)

mujoco = Table(
    [
        Row(suite, "rl2", beside={"still": Row(suite, "still")})
        for suite in ("half-cheetah-dir-v0", "half-cheetah-vel-v0", "ant-dir-v0", "ant-goal-v0")
    ],
    {
        "RL² on": c.problem,
        "return": c.each(form=".0f"),
        "`still`": c.of("still", c.each(form=".0f")),
        "gain": c.gain("still", "+.0f"),
        "env steps": c.env_steps,
        "CPU s": c.cpu_seconds,
    },
)
