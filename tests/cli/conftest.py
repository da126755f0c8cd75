import shlex
import sys
from typing import NamedTuple

import pytest

from metarl_agents.cli import main


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def metarl(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("METARL_TRACEBACK", raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(line):
        return Done(main(shlex.split(line)), *capsys.readouterr())

    return run
