"""Short runs that must learn, the shipped agents, and the examples."""

import runpy
from pathlib import Path

import pytest

from metarl_agents import load
from metarl_agents.benchmark import SUITES, compare, evaluate

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("suite", "iterations", "num_tasks", "settings"),
    [
        ("mdp-adapt-v0", 25, 100, {}),
        ("mdp-adapt-v0", 40, 100, {"first_order": True}),
        ("mdp-adapt-v0", 25, 100, {"estimator": "lvc"}),
        ("mdp-adapt-v0", 25, 100, {"inner_steps": 2, "score_every_step": True}),
        ("bandit-adapt-v0", 60, 4000, {}),
        ("garnet-adapt-v0", 25, 100, {}),
        ("grid-adapt-v0", 20, 100, {}),
    ],
    ids=str,
)
def test_a_short_run_beats_the_untrained_control(
    make_trainer, suite, iterations, num_tasks, settings
):
    trainer = make_trainer(SUITES[suite].make_env(), iterations, **settings)
    trained, control = (
        evaluate(agent, suite, num_tasks=num_tasks) for agent in (trainer, "untrained")
    )
    assert compare(trained, control).ci95[0] > 0
    assert trained.score > 0.4


def test_the_gaussian_bandit_is_learned_well_above_chance(make_trainer):
    result = evaluate(make_trainer("GaussianBandit", 60), "gaussian-bandit-adapt-v0")
    assert result.ci95[0] > 0.64  # Chance is 0.5.


def test_navigation_with_the_defaults_improves_from_the_start(make_trainer):
    trainer = make_trainer("Navigation2D", inner_steps=1, tasks=5)
    returns = [trainer.step()["return_after_adaptation"] for _ in range(25)]
    assert sum(returns[:3]) / 3 < -50
    assert sum(returns[-3:]) / 3 > -20


def test_shipped_tabular_agent_scores_over_19_5():
    assert evaluate(load("maml-tabular-mdp"), "mdp-adapt-v0").ci95[0] > 19.5


def test_shipped_navigation_agent_beats_the_paper():
    curve = evaluate(load("maml-navigation"), "navigation-adapt-v0", num_tasks=60).curve
    assert (curve[1:] > [-11.68, -3.33, -3.23]).all()


def test_quick_start_example_adapts(capsys):
    runpy.run_path(str(EXAMPLES / "maml_quick_start.py"))
    before, after, optimum = (
        float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()
    )
    assert after - before > 0.7 * (optimum - before)


def test_cartpole_example_adapts(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["maml_cartpole.py", "8"])
    runpy.run_path(str(EXAMPLES / "maml_cartpole.py"), run_name="__main__")
    before, after = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert after > before + 25
