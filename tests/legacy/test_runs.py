"""Folders that earlier releases wrote. Never regenerate them: users have ones like them."""

import importlib
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest

from metarl_agents import Agent, load, sweep
from metarl_agents.runs.record import read_record

FIXTURES = Path(__file__).parents[1] / "runs/fixtures"
SIZES = {"num_states": 3, "num_actions": 2, "horizon": 3}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr("metarl_agents.runs.run.curves_png", lambda *_: b"picture")
    return lambda name: Path(shutil.copytree(FIXTURES / name, tmp_path / name))


def wrapped(factor):
    env = gym.make("metarl/TabularMDP-v0", **SIZES)
    return gym.wrappers.NormalizeObservation(
        gym.wrappers.TransformReward(env, lambda r: factor * r)
    )


def test_an_algorithm_of_the_users_resumes_as_it_would_have(stored, monkeypatch, request):
    monkeypatch.syspath_prepend(FIXTURES)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    mine, folder = importlib.import_module("mine"), stored("own-v2")
    request.addfinalizer(lambda: (sys.modules.pop("mine"), gym.registry.pop("mine/Coin-v0")))
    with pytest.raises(FileExistsError, match=r"earlier release .*resume=True"):
        Agent(mine.Coin(), algorithm=mine.Mine).learn(out=folder)
    agent = Agent(mine.Coin(), algorithm=mine.Mine).learn(out=folder, resume=True)
    assert agent.metrics[-1]["return"] == pytest.approx(0.6646801060223861)  # release 0.2's fourth
    assert agent.record.resumed[0] == {"iteration": 2, "changes": ["iterations was 2"]}
    assert Agent(mine.Coin(), algorithm=mine.Mine).learn(out=folder).env_steps == 8


def test_a_run_on_a_wrapped_env_keeps_its_statistics_and_trains_on(stored):
    folder = stored("wrapped-2-v2")
    alone = load(folder)
    assert alone.statistics()["obs_rms.0.count"] > 100
    assert alone.method() != load(stored("wrapped-3-v2")).method()
    assert alone.check_inputs(wrapped(2)) == ""
    bare = gym.make("metarl/TabularMDP-v0", **SIZES)
    for agent in (alone, load(folder, env=wrapped(2))):
        with pytest.raises(ValueError, match="cannot be scored"):
            agent.check_inputs(bare)
    assert agent.learn(1, out=folder).env_steps > alone.env_steps
    assert b"behaviours" not in (folder / "checkpoint.safetensors").read_bytes()
    with pytest.raises(ValueError, match="another env"):
        load(folder, env=wrapped(3))


@pytest.mark.parametrize("name", ["sweep-v1", "sweep-v2"])
def test_a_sweep_opens_and_is_extended_with_its_own_settings(stored, name):
    folder = stored(name)
    (listed,) = json.loads((folder / "sweep.json").read_text())["runs"]
    before = load(folder / listed["folder"])
    settings = vars(read_record(folder / listed["folder"] / "config.json").config())
    settings = {k: v for k, v in settings.items() if k != "seed"} | {"iterations": 3}
    with ThreadPoolExecutor(1) as executor:
        keywords = {"grid": {"discount": [0.5]}, "env_args": SIZES, "executor": executor}
        runs = sweep("maml", folder, seeds=[0, 1], **keywords, **settings).runs
    assert [run.error for run in runs] == [None, None]
    assert load(runs[0].folder).metrics[:2] == list(before.metrics)
    assert [load(run.folder).iteration for run in runs] == [3, 3]
