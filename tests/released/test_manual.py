"""The Python programs of each release run unchanged. Never edit them: users have ones like them.

Each file holds an example, or the snippets of one page of that manual from top to bottom.
"""

import runpy
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
ARGUMENTS = {
    "example-dial_speaker_listener": "--iterations 1 --score-games 4",
    "example-equal_budget": "--env-steps 20000 --seeds 0 1 --num-tasks 20",
    "example-in_context_transformer": "--tasks 100 --updates 2",
    "example-maml_cartpole": "1",
    "example-maml_pictures": "1",
    "example-maml_variant": "1",
    "example-rial_simple_reference": "--iterations 1",
}
NEEDS = {
    "example-dial_speaker_listener": "mpe2",
    "example-rial_simple_reference": "mpe2",
    "mujoco": "mujoco",
}
QUICK = {"example-maml_variant", "file-formats", "tasks", "training", "wrappers", "write-your-own"}
"""`make test` runs these. The others train for longer, and run with the libraries' tests."""


def name(program):
    return program.relative_to(PROGRAMS).with_suffix("").as_posix()


def case(program):
    marks = [] if program.stem in QUICK else [pytest.mark.libraries]
    return pytest.param(program, id=name(program), marks=marks)


def run(program, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    monkeypatch.setattr(sys, "argv", ["program.py", *ARGUMENTS.get(program.stem, "").split()])
    Path("program.py").write_bytes(program.read_bytes())
    runpy.run_path("program.py", run_name="__main__")


@pytest.mark.usefixtures("registries_restored")
@pytest.mark.parametrize("program", [*map(case, sorted(PROGRAMS.glob("*/*.txt")))])
def test_a_released_program_runs(program, tmp_path, monkeypatch):
    if program.stem in NEEDS:
        pytest.importorskip(NEEDS[program.stem])
    run(program, tmp_path, monkeypatch)


@pytest.mark.libraries
@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("*/libraries/*.txt")), ids=name)
def test_a_released_program_for_another_library_runs(program, tmp_path, monkeypatch):
    pytest.importorskip(program.stem)
    run(program, tmp_path, monkeypatch)
