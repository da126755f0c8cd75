import errno
import itertools
import json
import math
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import pytest
import torch

from metarl_agents import load
from metarl_agents.runs.folder import runs_under
from metarl_agents.runs.metrics import Metrics

pytestmark = pytest.mark.usefixtures("quick_ending")


class Spoilt(gym.RewardWrapper):
    spoilt = False

    def reward(self, reward):
        return math.nan if self.spoilt else reward


def stop_after(iteration):
    def callback(row):
        if row["iteration"] == iteration:
            signal.raise_signal(signal.SIGINT)

    return callback


@pytest.fixture(autouse=True)
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_after_ctrl_c_the_same_call_ends_with_the_same_files(agent, files, tmp_path):
    agent().learn(out=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        agent().learn(out=tmp_path / "cut", callback=stop_after(3))
    assert load(tmp_path / "cut").iteration == 3
    rows = []
    agent().learn(out=tmp_path / "cut", callback=rows.append)
    assert [row["iteration"] for row in rows] == [4, 5, 6]
    assert files(tmp_path / "cut") == files(tmp_path / "whole")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_waits_for_the_iteration_and_a_second_does_not(maml, state):
    for presses, iterations in [(1, 1), (2, 0)]:
        agent = maml()

        def step(presses=presses, real=agent.trainer.step):
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
            return real()

        agent.trainer.step = step
        with pytest.raises(KeyboardInterrupt):
            agent.learn()
        assert state(agent) == state(maml().learn(iterations))


@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_real_signals_at_random_moments():
    script = Path(__file__).parents[2] / "benchmarks" / "kill_resume.py"
    done = subprocess.run(
        [sys.executable, script, "--kills", "4", "--runs", "own"], capture_output=True, text=True
    )
    assert "inside a write" in done.stdout
    assert "4 of 4 killed runs resumed" in done.stdout and not done.returncode, (
        done.stdout + done.stderr
    )


def test_a_disk_that_fills_at_any_write_leaves_a_run_that_resumes(
    maml, files, tmp_path, monkeypatch
):
    train = lambda out: maml(iterations=2).learn(out=out, checkpoint_seconds=0)  # noqa: E731
    train(tmp_path / "whole")
    kept = []
    for failing in itertools.count():
        folder, calls = tmp_path / str(failing), itertools.count()

        def fsync(descriptor, calls=calls, failing=failing):
            if next(calls) >= failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                train(folder)
                break
            except OSError as error:
                assert f"cannot save to {folder}: No space left" in str(error)
                kept.append(load(folder).iteration if "intact" in str(error) else 0)
        train(folder)
        assert files(folder) == files(tmp_path / "whole")
    assert kept == sorted(kept)
    assert set(kept) == {0, 1, 2}


def test_what_a_killed_process_leaves_is_cleared_away(maml, files, tmp_path):
    maml().learn(out=tmp_path / "whole")
    early, late = tmp_path / "early", tmp_path / "late"
    early.mkdir()
    (early / ".config.json.0a0b0c0d.partial").write_text("{")
    maml().learn(2, out=late)
    (late / ".checkpoint.safetensors.0a0b0c0d.partial").write_text("half")
    with (late / "metrics.jsonl").open("a") as file:
        file.write('{"iteration": 3}\n{"iterat')
    for folder in (early, late):
        maml().learn(out=folder)
        assert files(folder) == files(tmp_path / "whole")


def test_a_run_that_lost_its_checkpoint_is_named_and_keeps_its_metrics(maml, files, tmp_path):
    for seed in (0, 1):
        maml(seed=seed).learn(3, out=tmp_path / f"seed-{seed}")
    (tmp_path / "seed-1/checkpoint.safetensors").unlink()
    (tmp_path / "other").mkdir()
    (tmp_path / "other/config.json").write_text("{}")
    before = files(tmp_path)
    assert [run.name for run in runs_under(tmp_path)] == ["seed-0", "seed-1"]
    for write in (lambda path: maml(seed=1).learn(out=path), maml(seed=1).save):
        with pytest.raises(FileNotFoundError, match="seed-1 has lost its checkpoint"):
            write(tmp_path / "seed-1")
    assert files(tmp_path) == before
    (tmp_path / "seed-1/metrics.jsonl").unlink()
    assert maml(seed=1).learn(out=tmp_path / "seed-1").iteration == 6


def test_a_file_that_a_reader_has_open_on_windows_is_waited_for(maml, tmp_path, monkeypatch):
    refusals, replace = [], Path.replace

    def held_twice(path, target):
        refusals.append(target.name)
        if refusals.count(target.name) <= 2:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", held_twice)
    maml().learn(1).save(tmp_path)
    assert (load(tmp_path).iteration, refusals.count("checkpoint.safetensors")) == (1, 3)


def test_a_finished_run_is_left_as_it_is(maml, files, tmp_path):
    maml().learn(out=tmp_path)
    before = files(tmp_path)
    maml().learn(out=tmp_path, callback=pytest.fail)
    maml().learn().save(tmp_path)
    assert files(tmp_path) == before


def test_more_iterations_extend_a_run_and_fewer_are_refused(maml, state, files, tmp_path):
    maml = partial(maml, kl_decay=1.0)  # without a schedule, the planned length has no effect
    maml(iterations=3).learn(out=tmp_path)
    longer = maml(iterations=5).learn(out=tmp_path)
    assert state(load(tmp_path)) == state(longer) == state(maml(iterations=5).learn())
    assert load(tmp_path).record.resumed == [
        {"iteration": 3, "changes": ["iterations was 3"], "edits": []}
    ]
    assert json.loads((tmp_path / "summary.json").read_text())["iteration"] == 5
    before = files(tmp_path)
    with pytest.raises(FileExistsError, match="already holds 5 iterations, more than the 4"):
        maml(iterations=4).learn(out=tmp_path)
    assert files(tmp_path) == before


def test_an_old_summary_does_not_outlive_its_weights(maml, tmp_path):
    maml().learn(out=tmp_path).learn(1).save(tmp_path)
    assert not {"summary.json", "curve.png"} & {path.name for path in tmp_path.iterdir()}


def test_a_non_finite_loss_keeps_the_last_good_state(maml, mdp, state, tmp_path):
    def normalised():
        return gym.wrappers.NormalizeObservation(Spoilt(mdp))

    env = normalised()

    def spoil(row):
        env.env.spoilt = row["iteration"] == 3

    with pytest.raises(FloatingPointError, match="last good state, from iteration 3"):
        maml(env).learn(out=tmp_path, callback=spoil)
    assert state(load(tmp_path)) == state(maml(normalised()).learn(3))


def test_a_failing_callback_loses_no_training(maml, tmp_path):
    with pytest.raises(ZeroDivisionError):
        maml().learn(out=tmp_path, callback=lambda row: 1 / (row["iteration"] - 4))
    assert load(tmp_path).iteration == 4


def test_a_run_that_cannot_start_does_not_take_the_folder(maml, tmp_path):
    broken = maml(seed=1)
    broken.trainer.step = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        broken.learn(out=tmp_path)
    assert maml(seed=2).learn(out=tmp_path).iteration == 6


def test_the_callback_gets_what_the_metrics_file_holds(maml, tmp_path):
    rows = []
    maml().learn(out=tmp_path, callback=rows.append)
    assert rows == list(map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines()))
    assert {"return_before_adaptation", "return_after_adaptation"} < rows[0].keys()


def test_tensorboard_shows_each_iteration_once_after_a_resume(maml, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with pytest.raises(KeyboardInterrupt):
        maml().learn(out=tmp_path, tensorboard=True, callback=stop_after(3))
    agent = maml().learn(out=tmp_path, tensorboard=True)
    shown = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("kl")
    assert [event.step for event in shown] == [row["env_steps"] for row in agent.metrics]
    assert [event.value for event in shown] == pytest.approx([row["kl"] for row in agent.metrics])


def test_training_takes_one_thread_and_gives_the_users_setting_back(maml):
    before, seen = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        maml().learn(1, callback=lambda row: seen.append(torch.get_num_threads()))
        assert (seen, torch.get_num_threads()) == ([1], 3)
    finally:
        torch.set_num_threads(before)


def test_training_and_loading_leave_the_global_generator_alone(agent, tmp_path):
    before = torch.get_rng_state()
    agent().learn(2).save(tmp_path)
    load(tmp_path)
    assert torch.equal(torch.get_rng_state(), before)


def test_metrics_are_indexed_like_a_list_and_thinned_evenly():
    metrics = Metrics()
    for iteration in range(20):
        metrics.append({"iteration": iteration})
    assert (metrics[-1], metrics[1:3]) == ({"iteration": 19}, list(metrics)[1:3])
    assert [row["iteration"] for row in metrics.thinned(4)] == [4, 9, 14, 19]
