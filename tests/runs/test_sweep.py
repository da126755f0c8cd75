import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from metarl_agents import load, sweep
from metarl_agents.executors import LocalWorkers, map_jobs
from metarl_agents.runs.folder import claim
from metarl_agents.runs.grid import combinations, folder_names


class Counting(ThreadPoolExecutor):
    def __init__(self):
        super().__init__(1)
        self.jobs = 0

    def submit(self, *args):
        self.jobs += 1
        return super().submit(*args)


@pytest.fixture
def serial(tiny_sweep):
    """Runs a tiny sweep on one thread; gives its result and how many jobs were submitted."""

    def run(out, **keywords):
        with Counting() as executor:
            return sweep(
                "maml", out, executor=executor, **{**tiny_sweep, **keywords}
            ), executor.jobs

    return run


@pytest.mark.usefixtures("quick_ending")
class TestOnAnExecutor:
    def test_each_run_is_what_training_it_alone_gives(self, serial, maml, state, tmp_path):
        grid = {"hidden_sizes": [(), (4, 4)], "env.horizon": np.array([3])}
        result, _ = serial(tmp_path, seeds=np.arange(2), grid=grid)
        assert [run.folder.relative_to(tmp_path).as_posix() for run in result.runs] == [
            f"env.horizon=3,hidden_sizes={sizes}/seed-{seed}"
            for sizes in ("", "4x4")
            for seed in (0, 1)
        ]
        for run in result.runs:
            alone = maml(seed=run.seed, hidden_sizes=run.varied["hidden_sizes"]).learn()
            assert state(load(run.folder)) == state(alone)
            assert run.scores == alone.summary()
        totals = [run.scores["total"] for run in result.runs[2:]]
        assert totals[0] != totals[1]
        cells = f"[4,4] 3 2/2 {statistics.mean(totals):.4g} ({statistics.stdev(totals):.2g})"
        assert str(result).splitlines()[2].split() == cells.split()
        manifest = json.loads((tmp_path / "sweep.json").read_text())
        assert [run["scores"] for run in manifest["runs"]] == [run.scores for run in result.runs]

    def test_a_second_call_does_only_what_is_unfinished(self, serial, maml, files, tmp_path):
        serial(tmp_path / "whole", seeds=[0, 1, 2])
        out = tmp_path / "parts"
        serial(out, seeds=[0])
        maml(seed=1).learn(2).save(out / "seed-1")
        assert serial(out, seeds=[0, 1, 2])[1] == 2
        assert serial(out, seeds=[0, 1, 2])[1] == 0
        assert files(out) == files(tmp_path / "whole")
        assert serial(out, seeds=[0], iterations=8)[1] == 1
        assert load(out / "seed-0").iteration == 8

    def test_a_failed_job_is_reported_and_the_others_go_on(self, serial, tmp_path):
        def make(broken):
            env = gym.make("metarl/BernoulliBandit-v0")
            return gym.wrappers.TransformReward(env, lambda reward: reward / (not broken))

        grid = {"env.broken": [True, False]}
        result, _ = serial(tmp_path, seeds=[0], env=make, env_args={}, grid=grid)
        assert [run.scores is None for run in result.runs] == [True, False]
        assert "env.broken=true/seed-0: ZeroDivisionError" in str(result).replace(os.sep, "/")

    def test_a_busy_run_is_reported_and_the_others_go_on(self, serial, maml, tmp_path):
        serial(tmp_path, seeds=[0])
        with claim(tmp_path / "seed-1"):
            result, jobs = serial(tmp_path, seeds=[0, 1, 2])
        assert "in use" in result.runs[1].error
        assert (jobs, result.runs[2].error) == (1, None)

    @pytest.mark.parametrize("seeds", [[0], [1]])
    def test_seeds_with_other_settings_never_share_a_folder(self, serial, files, tmp_path, seeds):
        serial(tmp_path, seeds=[0])
        before = files(tmp_path)
        with pytest.raises(FileExistsError, match="tasks is 4, not 5"):
            serial(tmp_path, seeds=seeds, tasks=5)
        assert files(tmp_path) == before

    def test_presets_can_be_compared(self, serial, maml, tmp_path):
        serial(tmp_path, seeds=[0], grid={"preset": ["default", "reference"]})
        for name in ("default", "reference"):
            assert load(tmp_path / f"preset={name}/seed-0").config == maml(preset=name).config

    def test_a_value_cannot_lead_out_of_the_folder(self, serial, mdp, tmp_path):
        grid = {"env.name": ["../../x"]}
        serial(tmp_path / "out", seeds=[0], env=lambda name: mdp, env_args={}, grid=grid)
        (config,) = tmp_path.rglob("config.json")
        assert config.parents[2] == tmp_path / "out"

    @pytest.mark.parametrize("as_function", [False, True])
    def test_an_env_is_trained_on_as_it_stood(self, serial, maml, state, tmp_path, as_function):
        def make():
            env = Rebuilt()
            env.pay = 100.0
            return gym.wrappers.NormalizeObservation(env)

        result, _ = serial(tmp_path, seeds=[0, 1], env=make if as_function else make(), env_args={})
        for run in result.runs:
            alone = maml(make if as_function else make(), seed=run.seed).learn()
            assert state(load(run.folder)) == state(alone)
            assert alone.metrics[-1]["return_before_adaptation"] > 1
        with pytest.raises(FileExistsError, match=r"Rebuilt\.pay has changed"):
            serial(
                tmp_path, seeds=[2], env=gym.wrappers.NormalizeObservation(Rebuilt()), env_args={}
            )

    def test_an_env_that_cannot_travel_is_trained_on_here(self, serial, maml, state, tmp_path):
        def make():
            env = gym.wrappers.NormalizeObservation(Rebuilt())
            env.lock = threading.Lock()
            return env

        result, jobs = serial(tmp_path, seeds=[0, 1], env=make(), env_args={})
        assert jobs == 0
        assert state(load(result.runs[1].folder)) == state(maml(make(), seed=1).learn())

    def test_every_algorithm_sweeps_to_a_budget_on_a_function(self, agent, state, tmp_path):
        make, settings = partial(agent.env, factor=2), agent.settings | {"lanes": 3}
        with Counting() as executor:
            for _ in range(2):
                keywords = {"env": make, "env_steps": 30, "executor": executor}
                (run,) = sweep(agent.name, tmp_path, seeds=[1], **keywords, **settings).runs
        assert (run.error, executor.jobs) == (None, 1)
        assert state(load(run.folder)) == state(agent(make, seed=1, lanes=3, env_steps=30).learn())


class Rebuilt(gym.Env, gym.utils.EzPickle):
    """A pickle of it is a new call of its constructor, as with MuJoCo's envs."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.pay, self.goal = 1.0, 0

    def sample_tasks(self, count):
        return self.np_random.integers(2, size=count)

    def set_task(self, task):
        self.goal = task

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.pay * (action == self.goal), True, False, {}


def test_each_value_has_a_folder_of_its_own_on_every_system(tmp_path):
    values = ["a", "A", "a.", "a ", "a/b", "c:d", "é", "É", "1", 1, [1], "true", True, None, "", []]
    values += [["a/b", "c:d"], ["a", "b"], "axb", [1, 2], "1x2", [[1, 2]], {"k": "*"}, {"K": "*"}]
    values += ["x" * 300, "x" * 301, "a,j=1"]
    names = folder_names(tmp_path, combinations({"k": values}, 1))
    assert len({name.casefold().rstrip(". ") for name in names}) == len(values)
    assert all(re.fullmatch(r"[\w%~.,=+\[\]-]{1,255}", name, re.ASCII) for name in names)
    for value in ("a", "A", ["a", "b"]):  # so a later call with other values finds the same folder
        assert folder_names(tmp_path, [{"k": value}]) == [names[values.index(value)]]
    assert names[0] == "k=a"


def test_a_folder_name_of_the_first_release_is_kept(tmp_path):
    shutil.copytree(Path(__file__).parent / "fixtures/maml-v1", tmp_path / "k=A/seed-0")
    assert folder_names(tmp_path, [{"k": "A"}]) == ["k=A"]


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_worker_ends_when_its_parent_is_killed():
    code = """
import os, time
from metarl_agents.executors import LocalWorkers
with LocalWorkers(1) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    pool.submit(time.sleep, 600).result()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        parent.communicate(timeout=120)  # the worker shares the pipe, so this waits for it too


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"grid": {"taskz": [1]}}, "did you mean 'tasks'"),
        ({"grid": {"env.horizn": [1]}}, "did you mean 'horizon'"),
        ({"grid": {"tasks": [1, 0]}}, "tasks must be"),
        ({"grid": {"tasks": 3}}, "list of values"),
        ({"grid": {"tasks": []}}, "at least one"),
        ({"grid": {"seed": [1]}}, "takes seeds"),
        ({"grid": {"horizon": [1]}}, "argument of the env.* as env.horizon"),
        ({"grid": {"env": ["metarl/GarnetMDP-v0"]}}, "has one env"),
        ({"grid": [("tasks", [1])]}, "grid must map"),
        ({"grid": {1: [1]}}, "grid must map"),
        ({"seeds": [1, 1]}, "twice"),
        ({"seeds": range(10**12)}, "limit of 10,000"),
        ({"workers": 2}, "workers counts local"),
        ({"grid": {"device": ["cpu", "gpu"]}}, "device 'gpu'"),
        ({"device": "cuda:99"}, "device 'cuda:99'"),
        ({"env": "CartPole-v1", "env_args": {}}, "sample_tasks"),
        ({"env": gym.make("CartPole-v1")}, "already made"),
        ({"env_steps": -1}, "env_steps must be"),
        ({"lanes": 0}, "lanes must be"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(serial, tmp_path, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        serial(tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()


def test_an_address_is_not_an_executor(tmp_path):
    with pytest.raises(TypeError, match="get_executor"):
        sweep("maml", tmp_path / "out", executor="localhost")
    assert not (tmp_path / "out").exists()


def test_a_folder_that_is_not_a_sweep_is_refused(serial, files, tmp_path):
    (tmp_path / "thesis.tex").write_text("x")
    with pytest.raises(FileExistsError, match="not a sweep"):
        serial(tmp_path)
    assert files(tmp_path) == {"thesis.tex": b"x"}


def test_a_killed_local_worker_fails_only_its_own_job():
    calls = {Path("a"): os.getpid, Path("dies"): partial(os._exit, 9), Path("b"): os.getpid}
    with LocalWorkers(1) as pool:
        errors = {key.name: future.exception() for key, future in map_jobs(calls, pool)}
    assert errors["a"] is errors["b"] is None
    assert "died (exit code 9)" in str(errors["dies"])


def test_local_workers_give_the_serial_files(serial, tiny_sweep, files, tmp_path):
    result = sweep("maml", tmp_path / "local", seeds=[0, 1], workers=2, **tiny_sweep)
    assert result.failed == []
    serial(tmp_path / "serial", seeds=[0, 1])
    assert files(tmp_path / "local") == files(tmp_path / "serial")


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@pytest.mark.libraries
def test_a_dask_worker_killed_mid_sweep_changes_no_result(files, tmp_path):
    distributed = pytest.importorskip("distributed")
    command = [sys.executable, "-m", "metarl_agents", "sweep", "maml", "--out", "out"]
    command += ["--seeds", "0", "1", "2", "3", "--iterations", "30", "--tasks", "4"]

    with ExitStack() as stack:

        def start(name, arguments, **options):
            (tmp_path / name).mkdir()  # a working directory of its own: `out` is the client's alone
            process = stack.enter_context(
                subprocess.Popen(arguments, cwd=tmp_path / name, **options)
            )
            stack.callback(process.kill)
            return process

        dask = [sys.executable, "-m", "dask"]
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        note = tmp_path / "scheduler.json"
        start("scheduler", [*dask, "scheduler", *loopback, "--port", "0", "--scheduler-file", note])
        wait_for(lambda: note.exists() and note.read_text().strip().endswith("}"))
        address = json.loads(note.read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        for name in ("first", "second"):
            start(name, [*dask, "worker", address, *loopback, "--no-nanny", "--nthreads", "1"])
        client = stack.enter_context(distributed.Client(address))
        client.wait_for_workers(2, timeout=180)
        pids = client.run(os.getpid)

        sweeping = start("client", [*command, "--scheduler", address], stdout=subprocess.PIPE)
        busy = wait_for(lambda: [worker for worker, keys in client.call_stack().items() if keys])
        os.kill(pids[busy[0]], signal.SIGKILL)
        table, _ = sweeping.communicate(timeout=300)
        assert sweeping.returncode == 0
        assert len(client.nthreads()) == 1

        alone = start("serial", [*command, "--workers", "1"], stdout=subprocess.PIPE)
        assert alone.communicate(timeout=300)[0] == table

        (tmp_path / "own").mkdir()  # the workers have neither this file nor its env's id
        shutil.copy(Path(__file__).parent / "fixtures/mine.py", tmp_path / "own")
        own = [*command[:4], "mine.py:Mine", "--env", "mine.py:mine/Coin-v0", "--seeds", "0", "1"]
        done = subprocess.run(
            [*own, "--scheduler", address], cwd=tmp_path / "own", capture_output=True
        )
        assert b"2/2" in done.stdout, done.stdout + done.stderr

    assert b"4/4" in table
    assert not (tmp_path / "first/out").exists() and not (tmp_path / "second/out").exists()
    for seed in range(4):
        runs = [tmp_path / name / f"out/seed-{seed}" for name in ("client", "serial")]
        assert files(runs[0])["metrics.jsonl"] == files(runs[1])["metrics.jsonl"]
        weights = [load(run).trainer.state_dict() for run in runs]
        np.testing.assert_equal(*({k: np.asarray(v) for k, v in w.items()} for w in weights))
