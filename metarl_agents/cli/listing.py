"""`metarl list`."""

import inspect

from metarl_agents.baselines import BASELINES
from metarl_agents.benchmark.plans import UNTRAINED
from metarl_agents.benchmark.suites import SUITES
from metarl_agents.registry import ALGORITHMS, installed_algorithms, shipped_agents
from metarl_agents.runs.folder import CONFIG
from metarl_agents.runs.record import read_record
from metarl_envs import DISTRIBUTIONS
from metarl_envs.adapters.game_registry import RULES


def _first_line(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def show() -> None:
    """List the envs, the suites and the agents."""
    envs = {**DISTRIBUTIONS, **RULES}
    shipped = {name: read_record(path / CONFIG) for name, path in shipped_agents().items()}
    sections = {
        "Envs (metarl train --env ID)": {name: _first_line(cls) for name, cls in envs.items()},
        "Suites (metarl bench SUITE)": {name: suite.description for name, suite in SUITES.items()},
        "Algorithms (metarl train ALGORITHM)": {
            **{name: algorithm.description for name, algorithm in ALGORITHMS.items()},
            **{name: f"installed: {point.value}" for name, point in installed_algorithms().items()},
        },
        "Baseline agents (metarl bench SUITE AGENT)": {
            **{name: baseline.description for name, baseline in BASELINES.items()},
            UNTRAINED: "MAML's network before any training, with its best single inner step size",
        },
        "Trained agents (metarl bench SUITE AGENT, or load(name) in Python)": {
            name: f"{ALGORITHMS[record.algorithm].title} on {record.env.id}"
            for name, record in shipped.items()
        },
    }
    width = max(len(name) for rows in sections.values() for name in rows)
    blocks = [
        "\n".join([title, *(f"  {name:<{width}}  {text}" for name, text in rows.items())])
        for title, rows in sections.items()
    ]
    print("\n\n".join(blocks))
