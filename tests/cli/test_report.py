"""`metarl report`, on real run folders and files."""

import shutil
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from matplotlib.figure import Figure

from metarl_agents import MAML, figures
from metarl_agents.benchmark import evaluate, html_report, save_results
from metarl_agents.cli import main

SIGNATURES = {"pdf": b"%PDF", "svg": b"<?xml", "png": b"\x89PNG"}
FORMAT_1 = Path(__file__).parents[1] / "runs/fixtures/maml-v1"


@pytest.fixture
def metarl(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(["report", *map(str, words)]), *capsys.readouterr())


@pytest.fixture(scope="module")
def results():
    return [evaluate(name, "mdp-10-v0", num_tasks=40) for name in ("random", "greedy", "oracle")]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Two seeds of one setting and one of another, and their folder."""
    folder, agents = tmp_path_factory.mktemp("runs"), []
    for seed, size in ((0, 0.1), (1, 0.1), (0, 0.5)):
        env = gym.make("metarl/BernoulliBandit-v0")
        agents.append(MAML(env, seed=seed, inner_step_size=size, tasks=2, episodes=3, iterations=3))
        agents[-1].learn().save(folder / f"{size}-{seed}")
    return agents, folder


def test_agents_and_their_folders_give_the_same_lines(ax, trained):
    agents, folder = trained
    logged = [[row["return_after_adaptation"] for row in agent.metrics] for agent in agents]
    for runs in (agents, folder, str(folder)):
        lines = figures.plot_training(ax, runs)
        assert list(lines) == ["maml (inner_step_size=0.1)", "maml (inner_step_size=0.5)"]
        x, y = lines["maml (inner_step_size=0.1)"].get_data()
        assert x.tolist() == [row["env_steps"] for row in agents[0].metrics]
        np.testing.assert_allclose(y, np.mean(logged[:2], axis=0))
    assert len(figures.plot_training(ax, [agents[0], folder / "0.1-1"], "kl")) == 1
    assert "maml (inner_step_size=0.5)</li>" in html_report([], agents)


def test_a_run_of_format_1_is_drawn_against_iterations(ax):
    lines = figures.plot_training(ax, FORMAT_1)
    assert list(lines) == ["return after adaptation", "return before adaptation"]
    assert lines["return after adaptation"].get_xdata().tolist() == [1, 2, 3]


def test_a_run_that_lost_its_checkpoint_is_named(metarl, trained):
    shutil.copytree(trained[1], "runs")
    Path("runs/0.1-1/checkpoint.safetensors").unlink()
    status, _, errors = metarl("runs")
    assert status != 0 and "0.1-1" in errors and "checkpoint.safetensors" in errors
    assert not Path("report.html").exists()


@pytest.mark.parametrize("format", SIGNATURES)
def test_figures_are_written_in_each_format_and_repeat_exactly(metarl, format):
    words = FORMAT_1, "--figure-format", format, "--figures"
    assert metarl(*words, "a")[0] == metarl(*words, "b/c")[0] == 0
    (first,), (again,) = Path("a").iterdir(), Path("b/c").iterdir()
    assert first.suffix == f".{format}" and first.read_bytes().startswith(SIGNATURES[format])
    assert first.read_bytes() == again.read_bytes()
    assert b"/Type3" not in first.read_bytes()
    assert not Path("report.html").exists()


def test_a_folder_gives_every_figure_that_fits(metarl, results):
    save_results("results.json", results)
    evaluate("oracle", "grid-10-v0", num_tasks=1, record=True).trajectories.save("steps.npz")
    np.savez("other.npz", tasks=np.zeros(3))
    status, output, errors = metarl(".", "--figures", "out", "--format", "latex")
    assert status == 0 and output.endswith("\\end{table}\n") and errors.count("wrote") == 5
    assert sorted(path.stem for path in Path("out").iterdir()) == [
        *("grid-10-v0-oracle-paths", "grid-10-v0-oracle-visits"),
        *("mdp-10-v0-episodes", "mdp-10-v0-regret", "mdp-10-v0-scores"),
    ]


def test_suites_of_any_name_get_a_file_each_inside_the_folder(tmp_path):
    result = evaluate("last-day", "switch-3-v0")
    odd = [replace(result, suite=name) for name in ("../A", "a", "a:")]
    written = figures.save_figures(tmp_path, odd, format="svg")
    assert [path.name for path in written] == ["a-scores.svg", "a-scores-2.svg", "a-scores-3.svg"]
    assert set(tmp_path.iterdir()) == set(written)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--figure-format png", "needs --figures"),
        ("--figures results.json", "results.json is a file"),
        ("--figures out --figure-format gif", "gif"),
    ],
)
def test_mistakes_are_named(metarl, results, words, complaint):
    save_results("results.json", results)
    status, _, errors = metarl("results.json", *words.split())
    assert status != 0 and complaint in errors
