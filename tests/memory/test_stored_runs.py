"""Runs of format 2. The figures are those that the release which wrote them gave."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch

from metarl_agents import evaluate, load

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize(("name", "earned"), [("rl2-v2", 6.136073), ("rl3-v2", 7.197560)])
def test_a_run_acts_as_it_did_and_trains_on_with_its_optimiser(name, earned, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    agent = load(folder)
    assert agent.summary()["trial_return"] == pytest.approx(earned, abs=1e-3)
    stored = safetensors.torch.load_file(folder / "checkpoint.safetensors")
    assert agent.ppo.state_dict()["mean.actor.weight"].equal(stored["optimiser.mean.actor.weight"])
    agent.learn(out=folder)
    assert len(load(folder).metrics) == 8
    assert not load(folder).policy.actor.weight.equal(stored["policy.actor.weight"])


@pytest.mark.parametrize(
    ("name", "suite", "earned"),
    [
        ("rl2-bandit", "bandit-k5-n10-v0", 6.6),
        ("rl2-varibad-grid", "varibad-grid-v0", 34.898),
        ("rl3-tabular-mdp", "mdp-10-v0", 158.128745),
    ],
)
def test_a_shipped_agent_acts_as_it_did(name, suite, earned):
    assert evaluate(load(name), suite, num_tasks=50).mean == pytest.approx(earned)
