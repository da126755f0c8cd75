"""The installed package, in a clean environment and away from the checkout."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.libraries

ROOT = Path(__file__).parents[2]
SHIPPED = {
    "mdp-adapt-v0": ["maml-tabular-mdp"],
    "navigation-adapt-v0": ["maml-navigation"],
    "switch-3-v0": ["rial-switch-3"],
    "switch-4-v0": ["rial-switch-4", "dial-switch-4"],
}


def run(*command, folder):
    """Standard output. Python may keep its bytecode, so that torch is compiled only once."""
    dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    variables = {name: value for name, value in os.environ.items() if name not in dropped}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, folder=folder)
    (built,) = folder.glob("metarl_suite-*.whl")
    return built


def git_url(folder):
    """The last commit, as a user would get it."""
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_trains_opens_the_shipped_agents_and_writes_a_report(source, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python, metarl = (tmp_path / "env" / "bin" / name for name in ("python", "metarl"))
    install = ("install", "--no-compile", "--constraint", ROOT / "constraints.txt")
    run(python, "-m", "pip", *install, source(tmp_path), folder=tmp_path)

    for name in ("metarl_agents", "metarl_envs"):
        where = f"import {name}; print({name}.__file__, end='')"
        package = Path(run(python, "-c", where, folder=tmp_path)).parent
        assert package.is_relative_to(tmp_path)
        assert (package / "py.typed").exists()

    trained = {"mdp-adapt-v0": ["runs/maml"], "switch-3-v0": ["runs/rial"]}
    for algorithm in ("maml", "rial"):
        options = ("--iterations", "3", "--out", f"runs/{algorithm}")
        run(metarl, "train", algorithm, *options, folder=tmp_path)
    for suite, shipped in SHIPPED.items():
        baseline = "best-known" if suite.startswith("switch") else "oracle"
        agents = [*shipped, *trained.get(suite, []), baseline]
        options = ("--num-tasks", "20", "--json", "--out", f"{suite}.json")
        rows = json.loads(run(metarl, "bench", suite, *agents, *options, folder=tmp_path))
        scores = {row["agent"]: row["score"] for row in rows}
        assert len(scores) == len(agents)
        assert all(scores[name] > 0.5 for name in shipped), scores

    run(metarl, "report", "runs", *(f"{suite}.json" for suite in SHIPPED), folder=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(name in page for names in SHIPPED.values() for name in names)
