import json
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from metarl_agents import load
from metarl_agents.benchmark import evaluate, load_results, save_results
from metarl_agents.runs import checkpoint
from metarl_agents.runs.folder import read_run
from metarl_agents.runs.spaces import describe_spaces, stand_in
from metarl_agents.runs.state import put_together, take_apart
from metarl_envs import load_tasks, save_tasks

FIXTURES = Path(__file__).parent / "fixtures"
NEEDED = ["config.json", "checkpoint.safetensors", "metrics.jsonl"]


@pytest.fixture
def run(tmp_path):
    return Path(shutil.copytree(FIXTURES / "maml-v1", tmp_path / "run"))


def edit(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))


@pytest.mark.parametrize("name", ["maml-v1", "rial-v1", "dial-v1"])
def test_a_run_folder_of_the_first_release_opens_acts_and_resumes(name, tmp_path):
    """Never regenerate these folders: users have ones like them."""
    folder = Path(shutil.copytree(FIXTURES / name, tmp_path / name))
    stored = json.loads((folder / "summary.json").read_text())
    agent = load(folder)
    assert agent.iteration == stored["iteration"]
    if name.startswith("maml"):
        weights = safetensors.numpy.load_file(folder / "checkpoint.safetensors")
        hidden = np.maximum(weights["layer1.weight"].T + weights["layer1.bias"], 0)
        odds = np.exp(hidden @ weights["layer2.weight"].T + weights["layer2.bias"])
        probabilities = agent.policy(torch.eye(3)).probs.detach()
        np.testing.assert_allclose(probabilities, odds / odds.sum(1, keepdims=True), rtol=1e-5)
    else:
        assert agent.summary()["score"] == stored["scores"]["score"] > 0
    agent.save(folder)
    agent.learn(1, out=folder)
    again = load(folder)
    assert len(again.metrics) == stored["iteration"] + 1
    assert again.env_steps is None  # those of the first release were not counted
    assert json.loads((folder / "config.json").read_text())["format_version"] == 3


@pytest.mark.parametrize("name", NEEDED)
def test_a_missing_file_is_named(run, name):
    (run / name).unlink()
    with pytest.raises(FileNotFoundError, match=f"has no {name}"):
        load(run)


@given(name=st.sampled_from(NEEDED), share=st.floats(0, 0.99))
def test_a_truncated_file_is_named(name, share):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(shutil.copytree(FIXTURES / "maml-v1", scratch, dirs_exist_ok=True), name)
        data = path.read_bytes()
        path.write_bytes(data[: int(share * len(data))])
        with pytest.raises(ValueError, match=name):
            read_run(scratch)


def essence(snapshot):
    arrays = {key: array.tolist() for key, array in snapshot.arrays.items()}
    return snapshot.record, snapshot.values, arrays, list(snapshot.metrics), snapshot.summary


@pytest.mark.parametrize("name", NEEDED)
@given(place=st.integers(0, 10**6), byte=st.integers(0, 255))
def test_a_changed_byte_is_named_or_changes_nothing(name, place, byte):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(shutil.copytree(FIXTURES / "maml-v1", scratch, dirs_exist_ok=True), name)
        data = bytearray(path.read_bytes())
        data[place % len(data)] = byte
        path.write_bytes(data)
        try:
            assert essence(read_run(scratch)) == essence(read_run(FIXTURES / "maml-v1"))
        except ValueError as error:
            assert name in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(format_version=4), "version 4 is newer"),
        (lambda c: c.update(format="other"), "not a metarl-run file"),
        (lambda c: c.update(algorithm="os:system"), "edited .*os:system"),
        (lambda c: c.update(setings={}), "did you mean 'settings'"),
        (lambda c: c.update(settings=[]), "settings must be an object"),
        (lambda c: c.pop("env"), "lacks the key 'env'"),
        (lambda c: c["settings"].update(seed=9), r"edited .*seed is 9, not 0"),
        (lambda c: c["settings"].update(sede=9), "did you mean 'seed'"),
        (lambda c: c["settings"].update(hidden_sizes=[10**9]), "hidden_sizes"),
        (lambda c: c["env"]["arguments"].update(horizon=9), r"edited .*horizon is 9"),
    ],
)
def test_an_edited_config_is_named_with_its_fault(run, change, message):
    edit(run / "config.json", change)
    with pytest.raises(ValueError, match=rf"config\.json: .*{message}"):
        load(run)


def test_another_runs_checkpoint_is_noticed(run, maml, tmp_path):
    maml(seed=5).save(tmp_path / "other")
    shutil.copy(tmp_path / "other/checkpoint.safetensors", run)
    with pytest.raises(ValueError, match="seed is 0, not 5"):
        load(run)


def test_windows_line_ends_are_harmless(run, state):
    before = state(load(run).learn(1))
    for name in ("config.json", "metrics.jsonl"):
        (run / name).write_bytes((run / name).read_bytes().replace(b"\n", b"\r\n"))
    load(run).learn(1).save(run)
    assert state(load(run)) == before


def test_an_oversized_checkpoint_is_refused_unread(run, monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_FILE_BYTES", 100)
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors holds .* the limit is 100"):
        load(run)


def test_arrays_of_any_layout_come_back_the_same(tmp_path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = {
        "transposed": grid.T,
        "strided": grid[:, ::2],
        "scalar": np.array(3),
        "none": grid[:0],
    }
    header = {"best": float("-inf"), "seed": 2**100}
    (tmp_path / "file").write_bytes(checkpoint.encode(header, arrays))
    read_header, read_arrays = checkpoint.read(tmp_path / "file")
    assert read_header == header
    for name, array in arrays.items():
        np.testing.assert_array_equal(read_arrays[name], array, strict=True)


def test_a_nested_state_comes_back_with_its_types(tmp_path):
    state = {
        "optimizer": {"state": {0: {"step": torch.tensor(2.0)}}, "betas": (0.9, [1, None])},
        "optimizer.state.0.step": torch.ones(2, dtype=torch.bfloat16),
        "table": {(1, "a"): np.arange(3, dtype=np.int8), "$tensor": np.float32(0.1)},
        "rng": np.random.default_rng(0).bit_generator.state,
    }
    values, arrays = take_apart(state)
    (tmp_path / "file").write_bytes(checkpoint.encode(values, arrays))
    assert repr(put_together(*checkpoint.read(tmp_path / "file"))) == repr(state)
    with pytest.raises(TypeError, match=r"state's deep\.0 is a Generator"):
        take_apart({"deep": [np.random.default_rng(0)]})


BOX = spaces.Box(np.float32([-np.inf, 0]), np.float32([1, 2]))


@pytest.mark.parametrize(
    "space",
    [
        BOX,
        spaces.Box(0, 255, (2, 3, 1), np.uint8),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]], np.int32, start=[[1, 0]]),
        spaces.MultiBinary([2, 3]),
        spaces.Text(4, min_length=2, charset="aé"),
        spaces.Dict([("z", BOX), ("a", spaces.Tuple([spaces.MultiBinary(2), BOX]))]),
        spaces.OneOf([BOX, spaces.Discrete(2)]),
        spaces.Sequence(BOX, stack=True),
        spaces.Graph(BOX, None),
    ],
    ids=lambda space: type(space).__name__,
)
def test_any_space_is_stored_and_stood_in_for(space):
    env = SimpleNamespace(observation_space=space, action_space=BOX)
    stood_in = stand_in(None, json.loads(json.dumps(describe_spaces(env)))).observation_space
    assert stood_in == space
    if space.is_np_flattenable:
        space.seed(0)
        seen = space.sample()
        np.testing.assert_equal(spaces.flatten(stood_in, seen), spaces.flatten(space, seen))


def test_a_tilde_is_the_home_folder_for_every_format(maml, mdp, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = tmp_path / "home"
    home.mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    maml().save("~/run")
    save_tasks("~/tasks.npz", mdp.unwrapped.sample_tasks(2, seed=0))
    save_results("~/results.json", evaluate("random", "mdp-10-v0", num_tasks=2))
    assert {path.name for path in home.glob("[!.]*")} == {"run", "tasks.npz", "results.json"}
    assert load("~/run").iteration == 0
    assert (len(load_tasks("~/tasks.npz")), len(load_results("~/results.json"))) == (2, 1)
    maml().save("~no-such-user")
    assert load("~no-such-user").iteration == 0
