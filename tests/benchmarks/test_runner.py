"""The runner makes each run once, keeps what it measured, and notices other code."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.runner import columns, commands, running
from benchmarks.runner.rows import Problem, Row, Table, find_tables
from metarl_agents import RL2
from metarl_agents.benchmark import SUITES, TrialSuite, built_in_agents, compare, evaluate
from metarl_agents.results.stored import FOLDER, unpacked

SUITE = TrialSuite("small-v0", "metarl/GaussianBandit-v0", episodes=4, num_tasks=200)
SHORT = {"iterations": 3, "tasks": 8}


@pytest.fixture
def table(tmp_path, monkeypatch):
    beside = {"floor": Row(SUITE, "random", folder=tmp_path)}
    row = Row(Problem(SUITE, floor=-1, best=3), "rl2", SHORT, seeds=[0, 1], beside=beside)
    cells = {"seeds": columns.each(), "share": columns.mean("share"), "gain": columns.gain("floor")}
    table = Table([replace(row, folder=tmp_path)], cells)
    monkeypatch.setattr(commands, "find_tables", lambda names: {"a": table, "b": table})
    monkeypatch.setattr(running, "commit", lambda: "abc1234")
    return table


def test_a_stored_run_is_what_a_plain_program_gets(table, tmp_path):
    assert "| not run |" in table()
    commands.run(seeds=(1,), out=tmp_path)
    agent = RL2(SUITE.make_env(), seed=1, trial_episodes=4, **SHORT).learn()
    result, (run,) = evaluate(agent, SUITE), table.rows[0].runs().values()
    assert (run.seed, run.env_steps, run.scores["mean"]) == (1, agent.env_steps, result.mean)
    curve = [row["last_episode_return"] for row in agent.metrics]
    assert run.metrics["last_episode_return"] == pytest.approx(curve, rel=1e-3)
    assert f"| –, {result.mean:.3f} | {(result.mean + 1) / 4:.3f} |" in table().replace("−", "-")
    floor = evaluate("random", SUITE)
    exact, stored = compare(result, floor), compare(run.result, floor)
    assert stored.mean == pytest.approx(exact.mean, abs=1e-5)
    assert stored.half_width == pytest.approx(exact.half_width, rel=0.01)


def test_runs_are_made_once_seed_by_seed_and_a_failure_stops_no_other(table, tmp_path, monkeypatch):
    made, run = [], running.run

    def failing_once(row, seed, keep):
        made.append((row.agent, seed))
        run(row, seed, keep) if made[1:] else 1 / 0

    monkeypatch.setattr(running, "run", failing_once)
    with pytest.raises(SystemExit, match=r"failed: small-v0/rl2.* seed 0"):
        commands.run(out=tmp_path)
    commands.run(out=tmp_path)
    assert made == [("rl2", 0), ("random", 0), ("rl2", 1), ("rl2", 0)]


def test_tuning_is_on_validation_tasks_and_stays_out_of_the_package(table, tmp_path):
    with pytest.raises(ValueError, match="give --out"):
        commands.run(set=("epochs=1",), out=FOLDER)
    commands.run(set=("epochs=1",), out=tmp_path)
    (path,) = tmp_path.glob("*/*")
    result = json.loads(path.read_text())["result"]
    assert (result["split"], result["training_seed"]) == ("validation", 100)
    assert result["settings"]["epochs"] == 1


def test_check_names_the_run_that_other_code_would_begin_otherwise(
    table, tmp_path, monkeypatch, capsys
):
    commands.run(seeds=(0,), out=tmp_path)
    with pytest.raises(SystemExit, match="0"):
        commands.check()
    step = RL2.step
    monkeypatch.setattr(RL2, "step", lambda self: step(self) and step(self))
    capsys.readouterr()
    with pytest.raises(SystemExit, match="1"):
        commands.check()
    differing, count = capsys.readouterr().out.splitlines()
    assert differing.startswith("small-v0/rl2") and count.startswith("1 of 2")


def test_packing_keeps_the_mean_and_small_whole_numbers():
    rng = np.random.default_rng(0)
    whole, real = rng.integers(-100, 156, 500) * 1.0, rng.normal(300, 90, 500)
    for array in (whole, np.full(50, 0.3)):
        assert unpacked(running.pack(array)) == array.tolist()
    back = np.array(unpacked(running.pack(real)))
    assert back.mean() == pytest.approx(real.mean(), rel=1e-12)
    assert abs(back - real).max() < np.ptp(real) / 480


def test_the_tables_of_baselines_have_every_one_that_fits():
    declared = {row.name for table in find_tables(["baselines"]).values() for row in table.rows}
    suites = [name for name in SUITES if not name.startswith(("ant-", "half-cheetah-"))]
    assert declared >= {f"{suite}/{agent}" for suite in suites for agent in built_in_agents(suite)}
