"""A `bench --out` that was cut short goes on only if the user's project is the same."""

import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from metarl_agents.benchmark.progress import ProgressFile
from metarl_agents.cli import main

PROJECT = {
    "progress_env.py": """
import gymnasium as gym
class Pay(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(1000)
    bonus = {bonus}
    def sample_tasks(self, count): return self.np_random.random(count)
    def set_task(self, task): pass
    def reset(self, seed=None, options=None): super().reset(seed=seed); return 0, dict()
    def step(self, action): return 0, float(action + self.bonus), True, False, dict()
""",
    "progress_agent.py": """
import json, os
import progress_package.helper
CONSTANT = {constant}
AT_IMPORT = int(open("at_import.txt").read())
class Layer:
    def forward(self): return {layer}
class Mine:
    attribute = {attribute}
    def __init__(self, spec, rng):
        with open("played.log", "a") as log: log.write(".")
        if "STOP_AT" in os.environ and os.path.getsize("played.log") == int(os.environ["STOP_AT"]):
            raise KeyboardInterrupt
    def act(self, observation):
        import progress_late
        parts = CONSTANT, AT_IMPORT, self.attribute, Layer().forward(), progress_late.choose()
        with open("weights.json") as file:
            parts += (int(os.environ["UNSEEN"]),)
            return sum(parts) + progress_package.helper.choose() + json.load(file)
    def observe(self, step): pass
scope = dict(Mine=Mine)
exec("class Sourceless(Mine):\\n    def observe(self, step): pass", scope)
Sourceless = scope["Sourceless"]
""",
    "progress_package/helper.py": "def choose(): return {helper}",
    "progress_late.py": "def choose(): return {late}",
    "weights.json": "{weights}",
    "at_import.txt": "{at_import}",
}
PLACES = ("bonus", "constant", "layer", "attribute", "helper", "late", "weights", "at_import")
PLACES += ("unseen",)
TASKS = 12


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Writes the project and runs the command as a new process would. Gives its totals."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = list(sys.path)

    def forget():
        for name in [name for name in sys.modules if name.startswith("progress_")]:
            del sys.modules[name]
        importlib.invalidate_caches()

    def run(values, stop_at=None, comment="", folder="project", agent="Mine"):
        (tmp_path / folder / "progress_package").mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        for name, text in PROJECT.items():
            text = text.format(**dict.fromkeys(PLACES, 1) | values)
            Path(name).write_text(comment * name.endswith(".py") + text)
        Path("played.log").write_text("")
        forget()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", list(path))
            patch.setenv("UNSEEN", str(values.get("unseen", 1)))
            if stop_at:
                patch.setenv("STOP_AT", str(stop_at))
            words = f"bench progress_env.py:Pay progress_agent.py:{agent} --episodes 1 --json"
            main([*words.split(), "--num-tasks", str(TASKS), "--out", "r.json"])
        results = json.loads(capsys.readouterr().out)
        return results[0]["totals"] if results else None

    yield run
    forget()


def played():
    return len(Path("played.log").read_text())


@pytest.mark.parametrize("place", PLACES)
def test_an_edit_anywhere_gives_the_fresh_result(bench, place):
    rng = np.random.default_rng(PLACES.index(place))
    values = dict(zip(PLACES, rng.integers(1, 9, len(PLACES)).tolist(), strict=True))
    assert bench(values, stop_at=rng.integers(3, TASKS)) is None
    values[place] += int(rng.integers(1, 9))
    assert bench(values) == [sum(values.values())] * TASKS


def test_an_edit_of_comments_resumes(bench):
    bench({}, stop_at=8)
    assert bench({}, comment="# a remark\n\n") == [len(PLACES)] * TASKS
    assert played() == TASKS - 7 + 1  # one finished task is played again, as a check


@pytest.mark.parametrize(("values", "replayed"), [({}, TASKS - 7 + 1), ({"late": 2}, TASKS)])
def test_a_copy_of_the_project_goes_by_its_own_files(bench, tmp_path, values, replayed):
    bench({}, stop_at=8)
    shutil.copytree(tmp_path / "project", tmp_path / "copy")
    assert bench(values, folder="copy") == [len(PLACES) + len(values)] * TASKS
    assert played() == replayed


def test_a_class_without_a_source_file_starts_afresh(bench):
    bench({}, stop_at=8, agent="Sourceless")
    bench({}, agent="Sourceless")
    assert played() == TASKS


def test_a_progress_file_holds_no_value_of_the_project(bench):
    bench({"at_import": "0" * 40}, stop_at=8)
    (file,) = Path().glob(".*.progress")
    assert b"progress_late" in file.read_bytes()
    assert b"0" * 40 not in file.read_bytes()


def test_a_progress_file_that_was_cut_off_keeps_its_whole_entries(tmp_path):
    progress = ProgressFile(tmp_path / "r.json", "key")
    for first in (0, 1):
        progress.add(first, {"returns": np.full((1, 2), first)})
    os.truncate(progress.path, progress.path.stat().st_size - 1)
    assert list(progress.read()) == [0]
    progress.add(2, {"returns": np.ones((1, 2))})
    assert list(progress.read()) == [0, 2]
