"""Stored work is reused only for the program that made it."""

import dataclasses
import importlib
import json
import os
import runpy
import shutil
import sys
import tempfile
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from metarl_agents import identity

PROJECT = {
    "train.py": """
import os
from metarl_agents import Agent
from learner import Learner
from layers import Block
from world import World
from torch import nn

GAIN = 1.0
env = World(float(os.environ["PAY"]))
env.bonus = float(os.environ["BONUS"])
agent = Agent(env, algorithm=Learner, net=lambda: nn.Sequential(Block(1, 2)), gain=GAIN)
agent.learn(int(os.environ["LENGTH"]), out=os.environ["OUT"], resume="RESUME" in os.environ)
""",
    "world.py": """
import gymnasium as gym
FLOOR = 1.0
class World(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    def __init__(self, pay):
        self.pay, self.steps = pay, 0
    def step(self, action):
        self.steps += 1
        return 0, FLOOR + self.pay + self.bonus, True, False, {}
""",
    "layers.py": """
import torch
class Block(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).abs() + 1.0
""",
    "learner.py": """
from dataclasses import dataclass
import torch
import tools.helper
class Learner:
    modules = ("net",)
    @dataclass
    class Config:
        seed: int = 0
        iterations: int = 3
        gain: float = 0.0
    def __init__(self, env, config, net):
        self.env, self.config, self.net, self.total = env, config, net, 0.0
    def step(self):
        from tools.late import late
        self.total += self.config.gain * self.env.step(0)[1] + tools.helper.early() + late()
        self.total += self.net(torch.ones(1)).sum().item()
        return {"total": self.total}
    def state_dict(self):
        return {"total": self.total}
    def load_state_dict(self, state):
        self.total = state["total"]
""",
    "tools/__init__.py": "",
    "tools/helper.py": "def early():\n    return 1.0\n",
    "tools/late.py": "def late():\n    return 1.0\n",
}
EDITS = [*(name for name, text in PROJECT.items() if "1.0" in text and name != "learner.py")]
EDITS += ["PAY", "BONUS"]
MODULES = ("learner", "layers", "world", "tools", "tools.helper", "tools.late")


@contextmanager
def as_a_new_process(folder, **variables):
    with (
        chdir(folder),
        mock.patch.dict(os.environ, variables),
        mock.patch.object(sys, "path", [str(folder), *sys.path]),
        mock.patch.object(sys, "dont_write_bytecode", True),
        mock.patch("metarl_agents.runs.run.curves_png", lambda *_: b""),
    ):
        importlib.invalidate_caches()
        try:
            yield
        finally:
            for name in MODULES:
                sys.modules.pop(name, None)


def train(folder, **variables):
    with as_a_new_process(folder, **{"PAY": "1", "BONUS": "1", "LENGTH": "3"} | variables):
        return runpy.run_path(str(folder / "train.py"), run_name="__main__")["agent"]


def write_project(folder):
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def rewrite(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def each_edit_alone(test):
    for name in EDITS:
        test = example(edits={name}, stopped_at=3, commented=set(), moved=False)(test)
    return example(edits=set(), stopped_at=1, commented=set(PROJECT), moved=True)(test)


@settings(max_examples=25)
@each_edit_alone
@given(
    edits=st.sets(st.sampled_from(EDITS), max_size=2),
    stopped_at=st.integers(1, 3),
    commented=st.sets(st.sampled_from([*PROJECT])),
    moved=st.booleans(),
)
def test_an_edit_is_refused_and_comments_or_a_move_are_not(edits, stopped_at, commented, moved):
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_project(Path(scratch, "first"))
        train(folder, OUT="run", LENGTH=str(stopped_at))
        for name in commented:
            (folder / name).write_text(f'"""Words."""\n# More.\n{PROJECT[name]}\n\n# The end.\n')
        for name in edits & PROJECT.keys():
            rewrite(folder / name, "1.0", "2.0")
        variables = dict.fromkeys(edits - PROJECT.keys(), "2")
        if moved:
            folder = Path(shutil.move(folder, Path(scratch, "second")))
        fresh = list(train(folder, OUT="fresh", **variables).metrics)
        if not edits:
            assert list(train(folder, OUT="run").metrics) == fresh
            return
        stale = json.loads((folder / "run/metrics.jsonl").read_text().splitlines()[0])
        assert stale != fresh[0]
        with pytest.raises(FileExistsError, match=r"another run .*resume=True"):
            train(folder, OUT="run", **variables)


def test_resume_goes_on_and_is_noted(tmp_path):
    first = train(write_project(tmp_path), OUT="run", LENGTH="1").metrics[0]["total"]
    rewrite(tmp_path / "tools/late.py", "1.0", "2.0")
    with pytest.raises(FileExistsError, match=r"tools\.late has changed"):
        train(tmp_path, OUT="run")
    agent = train(tmp_path, OUT="run", RESUME="yes")
    assert agent.metrics[-1]["total"] == pytest.approx(3 * first + 2)
    (note,) = json.loads((tmp_path / "run/config.json").read_text())["resumed"]
    assert (note["iteration"], note["edits"]) == (1, ["tools.late has changed"])
    assert train(tmp_path, OUT="run").iteration == 3


def test_resuming_a_finished_run_does_not_make_it_that_of_the_new_code(tmp_path):
    train(write_project(tmp_path), OUT="run")
    assert train(tmp_path, OUT="run", PAY="2", RESUME="yes").record.resumed
    with pytest.raises(FileExistsError, match=r"World\.pay has changed"):
        train(tmp_path, OUT="run", PAY="2")


def test_a_class_with_no_source_file_is_never_taken_to_be_the_same(tmp_path):
    write_project(tmp_path)
    rewrite(tmp_path / "train.py", "from layers import Block", "exec(os.environ['CELL'])")
    cell = PROJECT["layers.py"]
    train(tmp_path, OUT="run", CELL=cell, LENGTH="1")
    for text in (cell, cell.replace("1.0", "2.0")):
        with pytest.raises(FileExistsError, match=r"Block has no source .*resume=True"):
            train(tmp_path, OUT="run", CELL=text)
    assert train(tmp_path, OUT="run", CELL=cell, RESUME="yes").iteration == 3


def test_a_file_that_is_edited_while_it_runs_counts_as_it_was_loaded(tmp_path):
    with as_a_new_process(write_project(tmp_path)):
        world = importlib.import_module("world")
        loaded = identity.sources([world.World])
        rewrite(tmp_path / "world.py", "1.0", "2.0")
        assert identity.sources([world.World]) == loaded
        now = identity.sources([importlib.reload(world).World])
        assert identity.edits(loaded, now) == ["world has changed"]


def test_a_run_folder_holds_no_value_that_was_not_a_setting(tmp_path):
    write_project(tmp_path)
    rewrite(tmp_path / "train.py", "GAIN = 1.0", "GAIN, KEY = 1.0, 'a-global-key'")
    rewrite(
        tmp_path / "train.py", "agent = ", "env.key, env.f = 'a-held-key', lambda: KEY\nagent = "
    )
    train(tmp_path, OUT="run", PAY="0.987654", BONUS="0.123456")
    stored = b"".join(file.read_bytes() for file in (tmp_path / "run").iterdir())
    for secret in ("a-global-key", "a-held-key", "0.987654", "0.123456", str(tmp_path)):
        assert secret.encode() not in stored


@dataclasses.dataclass
class Options:
    size: int = 1


class Inner:
    def __init__(self, size):
        self.size = size


class Holder:
    shared = 1

    def __init__(self, value=None):
        self.value = value


def capped(limit):
    return lambda reward: min(reward, limit)


def scaled(options):
    return lambda reward: reward * options.size


UNLIKE = {
    "numbers": (1, 1.5),
    "nothing and a number": (None, 0),
    "text": ("a", "b"),
    "arrays": (np.zeros(3), np.eye(3)[2]),
    "tensors": (torch.zeros(2), torch.ones(2)),
    "nested containers": ({"a": [1, {2}]}, {"a": [1, {3}]}),
    "dataclasses": (Options(1), Options(2)),
    "objects of the user's": (Inner(1), Inner(2)),
    "objects in a list": ([Inner(Inner(1))], [Inner(Inner(2))]),
    "a library's objects": (torch.distributions.Normal(0, 1), torch.distributions.Normal(1, 1)),
    "an env": (gym.make("Pendulum-v1", g=1), gym.make("Pendulum-v1", g=2)),
    "a field that a function reads": (scaled(Options(1)), scaled(Options(2))),
    "library functions": (np.flip, np.negative),
    "partials": (partial(min, 1), partial(min, 2)),
    "closures": (capped(1), capped(2)),
    "lambdas": (
        lambda reward: reward / 10,
        lambda reward: reward * 10,
    ),
}


@pytest.mark.parametrize("kind", UNLIKE)
def test_held_values_tell_apart(kind):
    one, other = (identity.held(Holder(value)) for value in UNLIKE[kind])
    assert identity.changed_values(one, other) == ["value has changed"]


def test_one_lambda_is_the_same_wherever_it_is_written():
    first = Holder(lambda reward: reward / 10)
    second = Holder(value=lambda reward: reward / 10)
    assert identity.held(first) == identity.held(second)


def test_what_play_changes_counts_as_it_was_first_given():
    thing = Holder(1)
    thing.steps = 0
    first = identity.held(thing)
    with identity.in_play([thing]):
        thing.steps, thing.place = 5, 3
    assert identity.held(thing) == first
    thing.shared = 2
    assert identity.changed_values(first, identity.held(thing)) == ["shared has changed"]


def test_data_counts_by_its_contents(tmp_path):
    for folder, text in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "data.txt").write_text(text)
    (tmp_path / "b/.DS_Store").write_text("")
    a, b, c = (identity.held(Holder(str(tmp_path / name))) for name in "abc")
    assert a == b != c


def test_a_word_that_names_no_data_counts_as_a_word(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [".", "left", "right", "run"]
    before = [identity.held(Holder(word)) for word in words]
    for word in words[1:]:
        Path(word).mkdir()
    Path("run/metrics.jsonl").write_text("{}")
    assert [identity.held(Holder(word)) for word in words] == before


def test_a_file_that_was_edited_after_its_import_is_not_known(tmp_path):
    with as_a_new_process(write_project(tmp_path)):
        sys.dont_write_bytecode = False
        world = importlib.import_module("world")
        rewrite(tmp_path / "world.py", "1.0", "100.0")
        assert identity.sources([world.World])["world"] is None


def test_libraries_alone_bring_no_sources():
    env = gym.make("CartPole-v1")
    assert identity.sources([env, env.unwrapped, torch.nn.GRU(1, 1), min, np.flip, 3]) == {}
    assert identity.sources([env, Holder()])
