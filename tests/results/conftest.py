import pytest

from metarl_agents.benchmark import evaluate


@pytest.fixture(scope="session")
def results():
    """Three baselines on the same 40 tasks."""
    return [evaluate(name, "mdp-10-v0", num_tasks=40) for name in ("random", "greedy", "oracle")]
