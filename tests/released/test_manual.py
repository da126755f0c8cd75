"""The Python programs of release 0.1.0 run unchanged. Never edit them: users have ones like them.

Each file holds an example, or the snippets of one page of that manual from top to bottom.
"""

import runpy
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"
ARGUMENTS = {"example-maml_cartpole": ["1"], "example-rial_simple_reference": ["--iterations", "1"]}
NEEDS = {"example-rial_simple_reference": "mpe2"}
LONG = {"example-rial_simple_reference", "example-rial_quick_start", "rial-dial"}
"""These run with the libraries' tests. The README's program also trains RIAL at full length."""


def case(program):
    marks = [pytest.mark.libraries] if program.stem in LONG else []
    return pytest.param(program, id=program.stem, marks=marks)


def run(program, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(folder))
    monkeypatch.setattr(sys, "argv", ["program.py", *ARGUMENTS.get(program.stem, [])])
    Path("program.py").write_bytes(program.read_bytes())
    runpy.run_path("program.py", run_name="__main__")


@pytest.mark.usefixtures("registries_restored")
@pytest.mark.parametrize("program", [*map(case, sorted(PROGRAMS.glob("*.txt")))])
def test_a_released_program_runs(program, tmp_path, monkeypatch):
    if program.stem in NEEDS:
        pytest.importorskip(NEEDS[program.stem])
    run(program, tmp_path, monkeypatch)


@pytest.mark.libraries
@pytest.mark.parametrize("program", sorted(PROGRAMS.glob("*/*.txt")), ids=lambda path: path.stem)
def test_a_released_program_for_another_library_runs(program, tmp_path, monkeypatch):
    pytest.importorskip(program.stem)
    run(program, tmp_path, monkeypatch)
