"""Every baseline and control on every built-in suite, and the leaderboards of all stored runs."""

from fnmatch import filter as matching

from benchmarks.runner import columns as c
from benchmarks.runner.rows import Row, Table
from metarl_agents.benchmark import SUITES, render
from metarl_agents.results.stored import stored_runs

_GREEDY = ("random", "oracle", "greedy", "epsilon-greedy", "bayes-index")
_BANDIT = (*_GREEDY, "ucb1", "thompson", "optimistic-thompson", "gittins")
_MDP = (*_GREEDY, "psrl", "opsrl", "ucrl2", "beb")
_RIDDLE = ("random", "last-day", "parity")
_SCRIPTED = ("random", "silent", "all-seeing")


def _rows(patterns: str, *agents: str) -> list[Row]:
    return [
        Row(suite, agent, seeds=range(3 if agent == "untrained" else 1))
        for pattern in patterns.split()
        for suite in matching(SUITES, pattern)
        for agent in agents
    ]


def _table(*groups: list[Row]) -> Table:
    columns = {"suite": c.problem, "agent": c.agent, "mean": c.pooled(), "CPU s": c.cpu_seconds}
    return Table([row for group in groups for row in group], columns)


bandits = _table(_rows("bandit-k*", *_BANDIT))
mdps = _table(
    _rows("mdp-[0-9]* garnet-25-v0 grid-10-v0", *_MDP),
    [Row(suite, "psrl", {"prior_mean": 0.0}) for suite in ("mdp-10-v0", "mdp-25-v0")],
)
hidden_places = _table(
    _rows("varibad-grid-v0", *_MDP, "posterior-sampling", "bayes-optimal"),
    _rows("dark-room-v0", *_MDP, "posterior-sampling"),
    _rows("key-to-door-v0", "random", "oracle", "posterior-sampling"),
    _rows("semi-circle-v0", "random", "still", "oracle", "posterior-sampling"),
)
adaptation = _table(
    _rows("mdp-adapt-v0 g*-adapt-v0", *_MDP, "untrained"),
    _rows("bandit-adapt-v0", *_BANDIT, "untrained"),
    _rows("navigation-adapt-v0", "random", "still", "oracle", "untrained"),
)
mujoco = _table(
    _rows("half-cheetah-* ant-*", "random", "still"),
    _rows("half-cheetah-*-adapt-v0 ant-*-adapt-v0", "untrained"),
)
games = _table(
    _rows("switch-[34]-v0", *_RIDDLE, "best-known"),
    _rows("switch-[568]-v0", *_RIDDLE),
    _rows("lewis-* *-digit*", "random", "silent", "optimal"),
    _rows("traffic-* predator-* levers-v0", *_SCRIPTED),
    _rows("attributes-v0 tiny-hanabi-v0", *_SCRIPTED, "optimal"),
)


def leaderboards() -> str:
    """What `metarl report SUITE --format markdown` prints, for each suite."""
    sections = []
    for suite in SUITES:
        results = [run.result for run in stored_runs(suite)]
        text = render(results, "markdown").replace(f"**{suite}**: ", "") if results else "not run."
        sections.append(f"### {suite}\n\n{text[0].upper()}{text[1:].rstrip()}")
    return "\n\n".join(sections)
