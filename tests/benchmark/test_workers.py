"""Spreading an evaluation over processes, and what is kept when one is cut short."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents.benchmark import (
    AgentError,
    TrialSuite,
    evaluate,
    load_results,
    save_results,
)
from metarl_agents.benchmark.evaluation import Evaluation
from metarl_agents.benchmark.plans import Request
from metarl_agents.benchmark.suites import find_suite
from metarl_agents.benchmark.workers import Workers
from metarl_envs import DISTRIBUTIONS, TabularDynamics, register_distribution

AGENT = '''
import os, signal
from pathlib import Path

class Sampler:
    """Counts its tasks in a file, and sends itself the signal that another file names."""

    def __init__(self, spec, rng):
        self.rng = rng
        with open("tasks.log", "a") as log:
            log.write(".")
        if Path("tasks.log").stat().st_size == 30 and Path("signal").exists():
            signal.raise_signal(int(Path("signal").read_text()))

    def act(self, observation): return self.rng.integers(5)
    def observe(self, step): pass
'''
BENCH = ["bench", "mdp-10-v0", "greedy", "my_agents:Sampler", "--num-tasks", "60", "--json"]


def waiting_for_a_worker(folder, then=lambda: None):
    """An agent that, in this process, waits until a worker has played too."""
    here = os.getpid()

    class Sampler:
        def __init__(self, spec, rng):
            self.spec, self.rng, deadline = spec, rng, time.monotonic() + 60
            if os.getpid() != here:
                (folder / "helped").touch()
                then()
            while not (folder / "helped").exists():
                assert time.monotonic() < deadline, "no worker came"
                time.sleep(0.02)

        def act(self, observation):
            return (self.spec.action_space.sample() + self.rng.integers(2)) % 3

        def observe(self, step):
            pass

    return Sampler


@pytest.mark.parametrize("agent", ["plain", "psrl", "untrained"])
@pytest.mark.parametrize("suite", ["mdp-adapt-v0", "own"])
def test_batches_give_the_same_in_any_order(agent, suite, arms, tmp_path):
    (tmp_path / "helped").touch()
    count = {"plain": 70, "psrl": 1100, "untrained": 300}[agent]
    agent = waiting_for_a_worker(tmp_path) if agent == "plain" else agent
    if suite == "own":
        suite, count = TrialSuite("arms", partial(arms, chance=0.5), episodes=2, num_tasks=9), 9
        agent = "random" if agent == "psrl" else agent
    job = Evaluation(agent, find_suite(suite), Request("test", count, 0))
    assert len(job.waiting) > 1
    job.waiting.reverse()
    list(Workers(1).run([job], lambda: None))
    assert job.result().returns.tolist() == evaluate(agent, suite, num_tasks=count).returns.tolist()


def test_a_worker_gives_the_same_on_a_distribution_that_it_never_registered(tmp_path):
    @dataclass(frozen=True)
    class Coins:
        def dynamics(self):
            return TabularDynamics(1, 3, horizon=4, bernoulli=True)

        def sample(self, rng, count):
            return {
                "transitions": np.ones((count, 1, 3, 1)),
                "rewards_mean": rng.random((count, 1, 3)),
            }

    register_distribution("mine/Coins-v0", Coins)
    try:
        suite = TrialSuite("coins", "mine/Coins-v0", episodes=3, num_tasks=200)
        agent = waiting_for_a_worker(tmp_path)
        two, one = (evaluate(agent, suite, workers=count, record=True) for count in (2, 1))
    finally:
        del DISTRIBUTIONS["mine/Coins-v0"], gym.registry["mine/Coins-v0"]
    np.testing.assert_equal(two.trajectories.arrays(), one.trajectories.arrays())
    assert two.tasks_checksum == one.tasks_checksum


@pytest.mark.parametrize(
    ("then", "complaint"),
    [(lambda: 1 / 0, "task .*raised ZeroDivisionError"), (lambda: os._exit(3), "process died")],
)
def test_a_worker_that_raises_or_dies_gives_an_error(tmp_path, then, complaint):
    with pytest.raises(AgentError, match=complaint):
        evaluate(waiting_for_a_worker(tmp_path, then), "mdp-10-v0", num_tasks=50, workers=2)


def test_a_suite_may_end_before_its_worker_starts(arms, first_action):
    suite = TrialSuite("arms", arms, episodes=2, num_tasks=30)
    two, one = (evaluate(first_action, suite, workers=count) for count in (2, 1))
    assert two.totals.tolist() == one.totals.tolist()


def test_tasks_that_the_env_kept_are_played_where_they_were_drawn(arms, first_action):
    class Indexed(arms):
        goals = (0,) * 30

        def sample_tasks(self, count):
            self.goals = self.np_random.integers(3, size=count)
            return range(count)

        def set_task(self, task):
            self.goal = self.goals[task]

    suite = TrialSuite("arms", Indexed, num_tasks=30, lanes=1)
    with ThreadPoolExecutor(1) as executor, pytest.warns(UserWarning, match="plays here.*`goals`"):
        elsewhere = evaluate(first_action, suite, executor=executor)
    assert elsewhere.totals.tolist() == evaluate(first_action, suite).totals.tolist()
    assert elsewhere.mean < 1.5


def test_what_cannot_be_sent_is_refused(first_action):
    agent = type("Locked", (first_action,), {"lock": threading.Lock()})
    with pytest.raises(TypeError, match="cannot be sent to another process"):
        evaluate(agent, "mdp-10-v0", num_tasks=5, workers=2)


def test_an_executors_threads_do_not_share_envs(tmp_path):
    (tmp_path / "helped").touch()
    scored = partial(evaluate, waiting_for_a_worker(tmp_path), "mdp-10-v0", num_tasks=40)
    with ThreadPoolExecutor(3) as executor:
        assert scored(executor=executor).totals.tolist() == scored().totals.tolist()


def test_a_dask_cluster_gives_the_same(command):
    distributed = pytest.importorskip("distributed")
    Path("my_agents.py").write_text(AGENT)
    options = {"processes": False, "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", n_workers=1, **options) as cluster:
        status, output, _ = command(*BENCH, "--scheduler", cluster.scheduler_address)
    assert (status, output) == command(*BENCH)[:2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", 15)])
def test_a_command_that_is_stopped_keeps_its_results_and_resumes(command, number):
    Path("my_agents.py").write_text(AGENT)
    Path("signal").write_text(str(int(number)))
    if number in (signal.SIGINT, signal.SIGTERM):
        status, output, errors = command(*BENCH, "--out", "r.json")
        assert (status, json.loads(output)[0]["agent"]) == (128 + number, "greedy")
        assert "the same command resumes" in errors
    else:
        program = [sys.executable, "-m", "metarl_agents", *BENCH, "--out", "r.json"]
        assert subprocess.run(program, capture_output=True, check=False).returncode == -number
    assert [record.agent for record in load_results("r.json")] == ["greedy"]
    status, output, _ = command(*BENCH, "--out", "r.json")
    assert (status, Path("tasks.log").stat().st_size) == (
        0,
        62,
    )  # the one that was cut, and the check
    assert output == command(*BENCH)[1]
    assert (len(load_results("r.json")), list(Path().glob(".*.progress"))) == (2, [])


def test_out_adds_to_the_file_behind_a_link_and_replaces_only_the_same_measurement(command):
    shutil.copy(old := Path(__file__).parents[1] / "legacy/results/results-v1.json", "real.json")
    Path("link.json").symlink_to("real.json")
    for options in ("4", "4", "5", "4 --seed 1", "4 --split validation"):
        command(
            "bench", "mdp-10-v0", "random", "--out", "link.json", "--num-tasks", *options.split()
        )
    entries = json.loads(Path("real.json").read_text())
    assert Path("link.json").is_symlink()
    assert (len(entries), entries[:3]) == (7, json.loads(old.read_text()))


def test_writers_at_once_lose_nothing(tmp_path):
    results = [evaluate("random", "grid-10-v0", num_tasks=2, seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(6) as executor:
        list(executor.map(partial(save_results, tmp_path / "r.json"), results))
    assert sorted(record.seed for record in load_results(tmp_path / "r.json")) == list(range(12))


def test_a_save_that_fails_still_prints_and_can_be_made_good(command, monkeypatch):
    def full(path, data):
        raise OSError(28, "No space left on device")

    Path("my_agents.py").write_text(AGENT)
    with monkeypatch.context() as patch:
        patch.setattr("metarl_agents.results.storage.atomic_write", full)
        status, output, errors = command(*BENCH, "--out", "r.json")
    assert (status, len(json.loads(output))) == (1, 2)
    assert "cannot save to r.json" in errors
    assert command(*BENCH, "--out", "r.json")[:2] == (0, output)
    assert Path("tasks.log").stat().st_size == 60 + 1  # one is played again, as a check
