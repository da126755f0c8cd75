"""BenchMARL and skrl. BenchMARL needs an older TorchRL, so these have a venv of their own."""

import importlib
from pathlib import Path

import pytest

pytestmark = pytest.mark.libraries

EXAMPLES = Path(__file__).parents[2] / "examples" / "libraries"


@pytest.fixture(params=["benchmarl_mappo", "skrl_mappo"])
def main(request, tmp_path, monkeypatch):
    """By import, since BenchMARL pickles the task's class."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module(request.param).main


def test_mappo_learns_to_signal(main):
    assert main("lewis") > 0.6  # silence gets 1/3


def test_mappo_learns_to_tell_late_with_self_knowledge(main):
    assert main("riddle", 14_000) > 0.2  # never telling gets 0, and telling early less
