"""`metarl list`."""

import inspect

from metarl_agents.baselines import BASELINES
from metarl_agents.benchmark import control
from metarl_agents.benchmark.suites import SUITES
from metarl_agents.registry import ALGORITHMS, shipped_agents
from metarl_agents.runs.folder import CONFIG
from metarl_agents.runs.record import read_record
from metarl_envs import DISTRIBUTIONS, SwitchRules
from metarl_envs.registry import RIDDLE_ID


def _first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def show() -> None:
    """List the envs, the suites and the agents."""
    envs = {**DISTRIBUTIONS, RIDDLE_ID: SwitchRules}
    shipped = {name: read_record(path / CONFIG) for name, path in shipped_agents().items()}
    sections = {
        "Envs (metarl train --env ID)": {name: _first_line(cls) for name, cls in envs.items()},
        "Suites (metarl bench SUITE)": {name: suite.description for name, suite in SUITES.items()},
        "Algorithms (metarl train ALGORITHM)": {k: v.description for k, v in ALGORITHMS.items()},
        "Baseline agents (metarl bench SUITE AGENT)": {
            **{name: baseline.description for name, baseline in BASELINES.items()},
            control.NAME: control.DESCRIPTION,
        },
        "Trained agents (metarl bench SUITE AGENT, or load(name) in Python)": {
            name: f"{record.algorithm.upper()} on {record.env.id}"
            for name, record in shipped.items()
        },
    }
    width = max(len(name) for rows in sections.values() for name in rows)
    blocks = [
        "\n".join([title, *(f"  {name:<{width}}  {text}" for name, text in rows.items())])
        for title, rows in sections.items()
    ]
    print("\n\n".join(blocks))
