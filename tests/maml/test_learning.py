"""Short runs that must learn, the shipped agents, and the examples."""

import runpy
from dataclasses import replace
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import ANIL, CAVIA, MAML, MetaSGD, ProMP, load
from metarl_agents.benchmark import SUITES, compare, evaluate

EXAMPLES = Path(__file__).parents[2] / "examples"


@cache
def control(suite, num_tasks):
    return evaluate("untrained", suite, num_tasks=num_tasks)


@pytest.mark.parametrize(
    ("kind", "suite", "iterations", "num_tasks", "settings"),
    [
        (MAML, "mdp-adapt-v0", 10, 100, {}),
        (MAML, "mdp-adapt-v0", 10, 100, {"first_order": True}),
        (MAML, "mdp-adapt-v0", 10, 100, {"inner_steps": 2}),
        (MetaSGD, "mdp-adapt-v0", 10, 100, {}),
        (ANIL, "mdp-adapt-v0", 10, 100, {}),
        (CAVIA, "mdp-adapt-v0", 50, 100, {}),
        (ProMP, "mdp-adapt-v0", 10, 100, {}),
        (MAML, "garnet-adapt-v0", 10, 100, {}),
        (MAML, "grid-adapt-v0", 8, 100, {}),
    ],
    ids=str,
)
def test_a_short_run_beats_the_untrained_control(kind, suite, iterations, num_tasks, settings):
    agent = kind(SUITES[suite].make_env(), **settings)
    before, after = (evaluate(agent.learn(n), suite, num_tasks=num_tasks) for n in (0, iterations))
    assert compare(after, control(suite, num_tasks)).ci95[0] > 0
    assert compare(after, before).ci95[0] > 0


@pytest.mark.parametrize(("name", "least"), [("bandit", 0.72), ("gaussian-bandit", 0.63)])
def test_bandits_are_played_well_above_chance(name, least):
    suite = SUITES[f"{name}-adapt-v0"]
    assert evaluate(MAML(suite.make_env()).learn(20), suite).ci95[0] > least  # Chance is 0.5.


def test_navigation_with_the_defaults_soon_heads_for_the_goal(make_agent):
    rows = make_agent("Navigation2D", 12, tasks=6).metrics
    # Standing still earns −38.
    assert np.median([row["return_after_adaptation"] for row in rows][-5:]) > -20


def test_later_steps_keep_raising_a_default_agent_s_return():
    suite = replace(SUITES["mdp-adapt-v0"], name="three-updates-v0", updates=3)
    curve = evaluate(MAML(suite.make_env()).learn(20), suite, num_tasks=100).curve
    assert 19 < curve[1] < curve[2] < curve[3]


@pytest.mark.parametrize(
    ("name", "actions", "returned"),
    [
        ("maml-tabular-mdp", [3, 3, 3], 19.807048),
        ("maml-navigation", [0.0579943, 0.1, 0.0710661, 0.1, 0.0626484, 0.1], -2.030862),
    ],
)
def test_shipped_agents_adapt_act_and_play_on_as_in_version_0_1(name, actions, returned):
    """The figures are those of that release's hand-written derivatives."""
    maml = load(name)
    env = gym.make(maml.record.env.id)
    env.unwrapped.set_task(env.unwrapped.sample_tasks(1, seed=3)[0])
    policy, (observation, _) = maml.adapt(env, steps=2, seed=1), env.reset(seed=0)
    assert np.ravel([policy.act(observation) for _ in range(3)]) == pytest.approx(actions, abs=1e-4)
    assert maml.learn(1).metrics[-1]["return_after_adaptation"] == pytest.approx(returned, abs=0.02)


def test_shipped_tabular_agent_scores_over_19_5():
    assert evaluate(load("maml-tabular-mdp"), "mdp-adapt-v0", num_tasks=1000).ci95[0] > 19.5


def test_shipped_navigation_agent_beats_the_paper():
    curve = evaluate(load("maml-navigation"), "navigation-adapt-v0", num_tasks=32).curve
    assert (curve[1:] > [-11.68, -3.33, -3.23]).all()


def test_quick_start_example_adapts(capsys):
    runpy.run_path(str(EXAMPLES / "maml_quick_start.py"))
    before, after, optimum = (
        float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()
    )
    assert after - before > 0.7 * (optimum - before)


@pytest.mark.parametrize(
    ("example", "iterations", "gain"),
    [("cartpole", 8, 25), ("pictures", 20, 0.2), ("variant", 20, 2)],
)
def test_examples_learn(capsys, monkeypatch, example, iterations, gain):
    monkeypatch.setattr("sys.argv", ["example", str(iterations)])
    runpy.run_path(str(EXAMPLES / f"maml_{example}.py"), run_name="__main__")
    before, after = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert after > before + gain
