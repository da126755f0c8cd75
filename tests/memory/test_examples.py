"""The examples of in-context learning, at small sizes."""

import runpy
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_transformer_learns_in_its_context(tmp_path):
    main = runpy.run_path(str(EXAMPLES / "in_context_transformer.py"))["main"]
    with torch.random.fork_rng():
        # Whatever ignores its context earns 5.
        assert main(tasks=2000, updates=60, out=str(tmp_path / "histories.npz")) > 6


def test_the_auxiliary_loss_trains_loads_and_is_scored(tmp_path):
    path = EXAMPLES / "rl2_auxiliary_loss.py"
    assert len(path.read_text().splitlines()) < 30
    assert runpy.run_path(str(path))["main"](100_000, tmp_path) > 5.8  # random play earns 5


def test_gradient_and_memory_are_compared_at_one_budget(tmp_path, capsys):
    main = runpy.run_path(str(EXAMPLES / "equal_budget.py"))["main"]
    results = main(env_steps=40_000, seeds=(0,), num_tasks=20, out=str(tmp_path / "figure.png"))
    assert [len(result.curve) for result in results] == [10, 10, 10]
    assert all(40_000 <= result.env_steps < 45_000 for result in results)
    assert "RL³" in capsys.readouterr().out
    assert (tmp_path / "figure.png").stat().st_size


def test_the_belief_is_drawn_beside_the_exact_posterior(tmp_path):
    main = runpy.run_path(str(EXAMPLES / "varibad_belief.py"))["main"]
    beliefs = main(tmp_path / "belief.png", iterations=1, tasks=8)
    assert (tmp_path / "belief.png").stat().st_size
    assert all(learned.shape == exact.shape for learned, exact in beliefs.values())
    arms, chances = beliefs["arm"][1], (beliefs["cell"][1] + 0.1) / 1.1
    assert sorted(abs(arms[1] - arms[0])) == pytest.approx([0, 0, 0, 0, 1 / 6])
    assert sorted(chances[0]) == pytest.approx([0] * 4 + [1 / 21] * 21)
    assert (chances[-1] > 1e-9).sum() < 21
