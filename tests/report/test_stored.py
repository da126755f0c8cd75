"""A user's results and runs go in the same table and figure as the stored ones."""

import pytest
from matplotlib.figure import Figure

from benchmarks.runner import running
from benchmarks.runner.rows import Row
from metarl_agents import RL2, figures
from metarl_agents.baselines import baseline
from metarl_agents.benchmark import SUITES, compare, evaluate, load_stored, save_results
from metarl_agents.cli import main
from metarl_agents.report.drawings import training_groups
from metarl_agents.report.tables import tables
from metarl_agents.results import stored

SUITE, SHORT = "bandit-k5-n10-v0", {"iterations": 2, "tasks": 8}


def test_a_new_result_is_paired_with_the_stored_ones_and_a_repeat_counts_once():
    suite = "mdp-10-v0"  # its returns are real numbers, which are stored rounded
    results = [result for result in load_stored(suite).results if result.env_steps is None]
    again, mine = evaluate("random", suite), evaluate("random", suite, seed=1, name="mine")
    (table,) = tables([*results, again, mine], against="random")
    rows = {row.name: row for row in table.rows}
    assert rows.keys() == {"mine", *(result.agent for result in results)}
    assert rows["greedy"].published.mean == 134.8
    (table,) = tables([*results, mine], against="random")
    (paired,) = (row.difference for row in table.rows if row.name == "mine")
    assert paired.ci95 == pytest.approx(compare(mine, again).ci95, abs=0.001)


def test_stored_curves_share_a_figure_with_a_users_run_and_are_not_pooled_with_it(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(stored, "FOLDER", tmp_path)
    monkeypatch.setattr(running, "commit", lambda: "abc1234")
    running.run(Row(SUITE, "rl2", SHORT, folder=tmp_path), 0)
    running.run(Row(SUITE, "greedy", folder=tmp_path), 100)  # on validation tasks
    (result,), (run,) = load_stored(SUITE)
    assert result.agent == run.method == "rl2,iterations=2,tasks=8 (stored)"
    agent = RL2(SUITES[SUITE].make_env(), trial_episodes=10, seed=0, **SHORT).learn()
    assert len(training_groups(figures.training_runs([run, agent]))) == 1
    ours, theirs = figures.plot_training(Figure().subplots(), [run, agent]).values()
    assert ours.get_xydata() == pytest.approx(theirs.get_xydata(), rel=1e-3)
    assert main(["report", SUITE, "--out", str(page := tmp_path / "page.html")]) == 0
    assert f"{run.method}, seed 0" in page.read_text("utf-8")


def test_the_command_takes_a_suites_name_beside_files(tmp_path, capsys):
    mine = evaluate(baseline("ucb1", scale=3), SUITE, name="mine")
    save_results(path := tmp_path / "mine.json", mine)
    assert main(["report", SUITE, str(path), "--format", "markdown"]) == 0
    text = capsys.readouterr().out
    assert text.count("| agent |") == 1 and "| mine |" in text and "| gittins |" in text
    assert main(["report", "mdp-10-v1"]) != 0
    assert "did you mean 'mdp-10-v0'" in capsys.readouterr().err


def test_a_suite_without_stored_results_is_named():
    with pytest.raises(ValueError, match=r"stored results.*mdp-10-v0"):
        load_stored("mdp-10")
