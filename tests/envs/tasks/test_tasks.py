"""Task records, users' own tasks, and task files."""

import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from metarl_envs import load_tasks, save_tasks
from metarl_envs.files import atomic_write
from metarl_envs.tasks.records import Task

MDP = "metarl/TabularMDP-v0"
FIXTURE = Path(__file__).parents[1] / "fixtures/tasks-v1.npz"


def small(**arguments):
    return gym.make(MDP, num_states=3, num_actions=2, **arguments)


def own(**changes):
    return {"transitions": np.full((3, 2, 3), 1 / 3), "rewards_mean": np.ones((3, 2)), **changes}


def edited(name, index, value):
    task = own()
    task[name][index] = value
    return task


def test_tasks_behave_as_a_sequence():
    tasks = small().sample_tasks(5)
    assert len(tasks) == 5
    assert isinstance(tasks[np.int64(1)], Task)
    assert list(tasks[1:4]) == [tasks[1], tasks[2], tasks[-2]]
    assert tasks[:2] + tasks[2:] == tasks == pickle.loads(pickle.dumps(tasks))
    assert list(tasks[:2] * 2) == list(tasks[[0, 1, 0, 1]])
    assert tasks[3] in tasks
    assert tasks.index(tasks[3]) == 3
    assert tasks != tasks[::-1]
    with pytest.raises(IndexError):
        tasks[5]


@pytest.mark.parametrize(
    "form",
    [
        lambda array: array.astype(np.float32),
        lambda array: array.astype(np.int8),
        lambda array: array.tolist(),
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    ],
)
def test_a_task_reads_the_same_in_any_form(form):
    clean = {"transitions": np.eye(3)[[[1, 2], [0, 0], [2, 1]]], "rewards_mean": np.eye(3, 2)}
    env = small()
    env.set_task({name: form(array) for name, array in clean.items()})
    assert env.task == Task(clean)


def test_float32_rounding_is_accepted_and_zeros_never_occur():
    envs = gym.make_vec(MDP, 100_000, num_states=3, num_actions=2)
    envs.set_task(own(transitions=np.tile(np.float32([0.1, 0, 0.9]), (3, 2, 1))))
    envs.reset(seed=0)
    visits = envs.step(np.zeros(100_000, int))[0].mean(axis=0, dtype=float)
    assert visits[1] == 0
    assert visits[0] == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (edited("transitions", (1, 0, 2), -0.1), r"transitions\[1, 0, 2\] is -0.1"),
        (edited("rewards_mean", (2, 1), np.nan), r"rewards_mean\[2, 1\] is nan"),
        (edited("transitions", (2, 1), [0.3, 0.4, 0]), r"transitions\[2, 1\] sums to 0.7"),
        (own(transitions=np.full((2, 3, 3), 1 / 3)), r"transitions has shape \(2, 3, 3\)"),
        (own(rewards_mean=[[1, 1], [1], [1, 1]]), "rewards_mean must be rectangular"),
        (own(rewards_mean=[["1", "1"]] * 3), "rewards_mean must hold only real numbers"),
        (own(rewards_mean=[1, 1]), "rewards_mean must have axes"),
        (own(reward_mean=0), "did you mean 'rewards_mean'"),
        ({"rewards_mean": np.ones((3, 2))}, "a task holds"),
        ({"goal": [0, 0]}, "unknown task array 'goal'; choose from transitions"),
        (Task({"goal": np.zeros(2)}), "this env takes tasks of shapes"),
        ([own(), own()], "one task, got 2"),
        ([own(), Task({"goal": np.zeros(2)})], "task 1 has shapes"),
        ([], "got none"),
        (3, "got int"),
    ],
)
def test_a_bad_task_is_named_and_changes_nothing(task, message):
    env = small()
    with pytest.raises((TypeError, ValueError), match=message):
        env.set_task(task)
    assert env.task == small().task


def test_a_bernoulli_mean_must_be_a_probability():
    env = gym.make("metarl/BernoulliBandit-v0", num_arms=2)
    with pytest.raises(ValueError, match=r"rewards_mean\[0, 1\] is 1.5"):
        env.set_task({"transitions": np.ones((1, 2, 1)), "rewards_mean": [[0.5, 1.5]]})


def test_files_round_trip_bit_for_bit(env_id, tmp_path):
    tasks = gym.make(env_id).sample_tasks(4)
    save_tasks(tmp_path / "mes tâches.npz", tasks, env_id)
    assert load_tasks(tmp_path / "mes tâches.npz") == tasks


def test_the_first_file_format_still_opens():
    stored, fresh = load_tasks(FIXTURE), small().sample_tasks(2, seed=0, split="test")
    assert stored.checksum() == fresh.checksum()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_and_plain_npz_read_the_same(tmp_path, encoding):
    tasks = small().sample_tasks(2)
    rows = [{name: array.tolist() for name, array in task.arrays.items()} for task in tasks]
    (tmp_path / "t.json").write_text(json.dumps(rows, indent=1), encoding, newline="\r\n")
    np.savez_compressed(tmp_path / "t.npz", **tasks.arrays)
    assert load_tasks(tmp_path / "t.json") == load_tasks(tmp_path / "t.npz") == tasks


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards_mean": np.zeros((2, 3, 2))}, "was edited"),
        (
            {"metadata": json.dumps({"format": "metarl-tasks", "format_version": 2})},
            "format version 2",
        ),
        ({"metadata": "[1]"}, "not a readable task file"),
        ({"rewards_mean": np.array([print], object)}, "not a readable task file.*pickle"),
    ],
)
def test_an_edited_newer_or_pickled_file_is_refused(tmp_path, change, message):
    with np.load(FIXTURE) as original:
        np.savez(tmp_path / "bad.npz", **{**original, **change})
    with pytest.raises(ValueError, match=f"bad.npz.*{message}"):
        load_tasks(tmp_path / "bad.npz")


@given(st.integers(0, FIXTURE.stat().st_size - 1), st.integers(1, 255), st.booleans())
def test_a_damaged_file_is_refused_or_reads_the_same(tmp_path_factory, place, bits, cut):
    data = bytearray(FIXTURE.read_bytes())
    data[place] ^= bits
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(data[:place] if cut else data)
    try:
        tasks = load_tasks(path)
    except ValueError as error:
        assert "damaged.npz" in str(error)
    else:
        assert tasks == load_tasks(FIXTURE)


def test_a_file_that_would_inflate_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.npz", "w") as archive:
        archive.writestr("goal.npy", b"")
        archive.getinfo("goal.npy").file_size = 2**40
    with pytest.raises(ValueError, match=r"big\.npz.*the limit is"):
        load_tasks(tmp_path / "big.npz")


def test_a_repeated_json_key_is_refused(tmp_path):
    (tmp_path / "t.json").write_text('{"goal": [0, 0], "goal": [1, 1]}')
    with pytest.raises(ValueError, match="'goal' appears more than once"):
        load_tasks(tmp_path / "t.json")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    atomic_write(tmp_path / "file", b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*file"):
        atomic_write(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
