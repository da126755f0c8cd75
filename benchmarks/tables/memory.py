"""RL² and its relatives. Defaults are chosen on the battery's first half alone."""

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Problem, Row, Table
from benchmarks.tables._memory_problems import HELD_OUT, TUNING
from metarl_agents.benchmark import SUITES

THREE_SEEDS = {
    *("bandit-k5-n10", "bandit-k5-n100", "mdp-10", "mdp-25", "varibad-grid", "key-to-door"),
    *("t-maze", "pendulum", "position-cartpole", "repeat-previous"),
}
"""RL² and VariBAD have seeds 0 to 2 on these, and seed 0 alone elsewhere."""
POPGYM = ("position-cartpole", "repeat-previous")
ROBOTS = ("half-cheetah-dir-v0", "ant-dir-v0", "ant-goal-v0")
WITHOUT_MEMORY = {"t-maze": "0", "walked-t-maze": "0.5", "keypad": "60", "catapult": "−22.5"}
"""The best possible, by the problem's rules."""
COST = {"env steps": c.env_steps, "most CPU s": c.cpu_seconds}


def with_trivial(problem: Problem, agent: str = "rl2", text: str = "", **settings: object) -> Row:
    """Beside random play or, for a robot, standing still."""
    name = problem.suite.name.removesuffix("-v0")
    robot = name.startswith(("half-cheetah", "ant"))
    trivial = Row(problem, "still" if robot else "random")
    cells = {"best without memory": text}
    seeds = range(3 if agent in ("rl2", "varibad") and name in THREE_SEEDS else 1)
    return Row(problem, agent, settings, seeds=seeds, text=cells, beside={"trivial": trivial})


def half(problems: dict) -> Table:
    rows = [
        with_trivial(
            Problem(make(), needs=("popgym",) * (name in POPGYM)), text=WITHOUT_MEMORY.get(name, "")
        )
        for name, make in problems.items()
    ]
    columns = {
        "RL² on": c.problem,
        "seeds from 0": c.each(),
        "±": c.over(max, "half_width", ".2f"),
        "trivial": c.of("trivial", c.each()),
        "best without memory": None,
        "the paper": c.published("RL²"),
    }
    return Table(rows, columns | COST)


tuning, held_out = half(TUNING), half(HELD_OUT)

rl3 = Table(
    [
        Row(name, "rl3", seeds=range(3), beside={"index": Row(name, "bayes-index")})
        for name in SUITES
        if name.startswith(("mdp-10-", "bandit-k"))
    ],
    {
        "RL³ on": c.problem,
        "seeds from 0": c.each(),
        "`bayes-index`": c.of("index", c.each()),
        "difference": c.gain("index", "+.2f"),
        **COST,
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
        with_trivial(Problem(suite), agent, **settings, **budget)
        for suite, budget in (
            ("varibad-grid-v0", {}),
            ("semi-circle-v0", {}),
            ("half-cheetah-vel-v0", {"env_steps": 1_000_000}),
        )
        for agent, settings in AGENTS
    ],
    {
        "suite": c.problem,
        "agent": c.agent,
        "seeds from 0": c.each(),
        "±": c.over(max, "half_width", ".2f"),
        "trivial": c.of("trivial", c.each()),
        **COST,
    },
)

mujoco = Table(
    [with_trivial(Problem(suite)) for suite in ROBOTS],
    {
        "RL² on": c.problem,
        "return": c.pooled(".0f"),
        "`still`": c.of("trivial", c.each(form=".0f")),
        "gain": c.gain("trivial", "+.0f"),
        **COST,
    },
)
