"""`metarl bench` and `metarl report`."""

import csv
import json
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from metarl_agents import MAML
from metarl_agents.benchmark import SUITES, AdaptationSuite, evaluate, load_results
from metarl_agents.cli import entries
from metarl_envs import DISTRIBUTIONS

AGENTS = """
from metarl_agents.benchmark import TrialSuite

print("imported")

class Fine:
    def __init__(self, spec, rng): print("built")
    def act(self, observation): return 0
    def observe(self, step): pass

class Broken(Fine):
    def act(self, observation): return {}["x"]

class Impatient(Fine):
    def act(self, observation): raise KeyboardInterrupt

def no_env(): return [][0]

FAULTY = TrialSuite("faulty", no_env, episodes=2)
"""
QUICK = ["--num-tasks", "5"]


@pytest.fixture
def metarl(metarl):
    """Takes the words of a command, beside a file of agents."""
    Path("my_agents.py").write_text(AGENTS)
    yield lambda *words: metarl(shlex.join(map(str, words)))
    for module in ("my_agents", "own_distribution"):
        sys.modules.pop(module, None)


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def registries():
    """Leave no test's distribution registered."""
    before = set(DISTRIBUTIONS)
    yield
    for env_id in DISTRIBUTIONS.keys() - before:
        del DISTRIBUTIONS[env_id], gym.registry[env_id]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mes essais é")
    for seed in (0, 1):
        maml = MAML(gym.make("metarl/TabularMDP-v0"), seed=seed, tasks=2, iterations=2)
        maml.learn().save(folder / f"seed={seed}")
    return folder


def test_without_agents_every_built_in_that_fits_runs(metarl):
    status, output, _ = metarl("bench", "bandit-k5-n10-v0", "--json", *QUICK)
    found = {entry["agent"]: entry for entry in json.loads(output)}
    assert status == 0
    assert {"random", "oracle", "gittins", "bayes-index"} <= found.keys()
    assert "psrl" not in found
    result = evaluate("gittins", "bandit-k5-n10-v0", num_tasks=5)
    promised = {key: getattr(result, key) for key in ("suite", "mean", "score", "optimal")}
    assert (promised | {"ci95": list(result.ci95)}).items() <= found["gittins"].items()


def test_a_failing_agent_leaves_the_others_results(metarl):
    agents = "my_agents:Broken", "=1+1=my_agents.py:Fine", "gittins", "random"
    status, output, errors = metarl(
        "bench", "mdp-10-v0", *agents, "--json", *QUICK, "--out", "r.json"
    )
    assert status == 1
    assert [entry["agent"] for entry in json.loads(output)] == ["=1+1", "random"]  # and no prints
    assert Path("r.json").read_text() == output
    assert (
        "'my_agents:Broken', task 0, episode 0, step 0: raised KeyError: 'x' (my_agents" in errors
    )
    assert "gittins does not play" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize(("suite", "first"), [("mdp-10-v0", "random"), ("switch-3-v0", "last-day")])
def test_ctrl_c_keeps_what_was_finished(metarl, suite, first):
    agents = first, "my_agents:Impatient"
    assert metarl("bench", suite, *agents, *QUICK, "--out", "new/r.json")[0] == 130
    assert [record.agent for record in load_results("new/r.json")] == [first]


def test_several_suites_by_pattern(metarl):
    _, output, _ = metarl("bench", "bandit-k*-n10-v0, grid-10-v0", "random", "--json", *QUICK)
    suites = [f"bandit-k{arms}-n10-v0" for arms in (5, 10, 50)]
    assert [entry["suite"] for entry in json.loads(output)] == [*suites, "grid-10-v0"]


def test_the_example_distribution_has_a_suite(metarl, examples):
    suite = f"{examples / 'own_distribution.py'}:SUITE"
    agent = f"mine={examples / 'own_agent.py'}:QLearner"
    status, output, _ = metarl("bench", suite, agent, "--baselines", "--json", "--num-tasks", 60)
    found = {entry["agent"]: entry for entry in json.loads(output)}
    assert status == 0
    assert found["oracle"]["optimal"] == pytest.approx(70)  # 3 steps there, 7 paid, 10 times
    assert abs(found["random"]["score"]) < 0.05 < found["mine"]["score"] < 1
    assert found["oracle"]["score"] == pytest.approx(1, abs=0.02)


def test_the_example_distribution_runs_as_a_program(examples, capsys):
    runpy.run_path(str(examples / "own_distribution.py"), run_name="__main__")
    assert "chain-10-v0" in capsys.readouterr().out


def test_run_folders_are_scored_pooled_and_reported(metarl, runs):
    assert metarl("bench", "mdp-adapt-v0", runs / "seed=0", *QUICK)[1].count("seed=0") == 1
    arguments = f"maml={runs}/seed=*", "untrained", *QUICK, "--out", "r.json"
    status, output, _ = metarl("bench", "mdp-adapt-v0", *arguments)
    assert status == 0
    assert ["maml", "2"] in [line.split()[:2] for line in output.splitlines()]
    assert [record.training_seed for record in load_results("r.json")] == [0, 1, 0]
    assert metarl("report", "r.json", runs)[:2] == (0, "wrote report.html\n")
    page = Path("report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("IQM", "seed=1", "return after adaptation"))
    assert page.count("<img") == 3


def test_the_seeds_of_each_setting_of_a_sweep_share_a_row(metarl, runs):
    for setting, seed in (("a=1", 0), ("a=1", 1), ("a=2", 0)):
        shutil.copytree(runs / f"seed={seed}", f"sweep/{setting}/seed-{seed}")
    output = metarl("bench", "mdp-adapt-v0", "sweep", *QUICK, "--format", "csv")[1]
    rows = {Path(row["agent"]).name: row["runs"] for row in csv.DictReader(output.splitlines())}
    assert rows == {"a=1": "2", "a=2": "1"}


def test_a_folder_of_runs_gives_every_run_once(metarl, runs):
    shutil.copytree(runs / "seed=0", "all/first")
    shutil.copytree(runs / "seed=1", "all/seed-1")
    agents = "all", "twice=all/first", "twice=all/first/"
    output = metarl("bench", "mdp-adapt-v0", *agents, *QUICK, "--format", "csv")[1]
    rows = {Path(row["agent"]).name: row["runs"] for row in csv.DictReader(output.splitlines())}
    assert rows == {"all": "1", "first": "1", "twice": "1"}


def test_an_unfinished_run_is_scored_with_a_note(metarl):
    def interrupt(row):
        raise KeyboardInterrupt

    maml = MAML(gym.make("metarl/TabularMDP-v0"), tasks=2, iterations=2)
    with pytest.raises(KeyboardInterrupt):
        maml.learn(out="run", callback=interrupt)
    assert "run is unfinished, at iteration 1" in metarl("bench", "mdp-adapt-v0", "run", *QUICK)[2]
    maml.learn().save("run")
    assert "note" not in metarl("bench", "mdp-adapt-v0", "run", "maml-tabular-mdp", *QUICK)[2]
    assert metarl("bench", "mdp-10-v0", "run", *QUICK)[0] == 0


def test_a_read_only_folder_is_refused_before_the_work(metarl, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind root
    status, _, errors = metarl("bench", "mdp-10-v0", "random", *QUICK, "--out", "r.json")
    assert (status, errors) == (1, "metarl: error: cannot write r.json: its folder is read-only\n")


@pytest.mark.parametrize("words", ["bench mdp-10-v0 my_agents:Fine", "report maml-tabular-mdp"])
def test_a_read_only_file_and_a_link_to_nowhere_are_refused_before_the_work(metarl, words):
    suffix = ".json" if words.startswith("bench") else ".html"
    Path(f"link{suffix}").symlink_to(f"gone/r{suffix}")
    Path(f"kept{suffix}").touch(0o444)
    for name, complaint in (("link", "gone"), ("kept", "read-only")):
        status, _, errors = metarl(*words.split(), "--out", name + suffix)
        assert (status, complaint in errors, "built" in errors) == (1, True, False)
    assert not Path("gone").exists()


def test_protocol_makes_the_folder_of_its_picture(metarl):
    assert metarl("protocol", "last-day", "--out", "new/tree.png")[0] == 0
    assert Path("new/tree.png").is_file()


def test_a_shipped_agent_joins_the_suites_of_its_own_env(runs, monkeypatch):
    monkeypatch.setattr(entries, "shipped_agents", lambda: {str(runs / "seed=0"): runs / "seed=0"})
    shorter = AdaptationSuite("x", "metarl/TabularMDP-v0", episodes=2, env_args={"horizon": 3})
    suites = [SUITES[f"{name}-v0"] for name in ("mdp-adapt", "mdp-10", "garnet-adapt", "switch-3")]
    joins = [
        any(isinstance(entry.agent, MAML) for entry in entries.entries_for(suite, [], False))
        for suite in (*suites, shorter)
    ]
    assert joins == [True, False, False, False, False]


def test_a_result_that_two_files_hold_is_one_run(metarl):
    metarl("bench", "mdp-10-v0", "random", "greedy", *QUICK, "--out", "a.json")
    metarl("bench", "mdp-10-v0", "random", *QUICK, "--out", "b.json")
    metarl("bench", "mdp-10-v0", "greedy", *QUICK, "--seed", 1, "--out", "c.json")
    rows = csv.DictReader(metarl("report", ".", "a.json", "--format", "csv")[1].splitlines())
    assert {row["agent"]: row["runs"] for row in rows} == {"greedy": "1", "random": "1"}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("bench mdp-11-v0", "did you mean 'mdp-10-v0'"),
        ("bench nothing-*", "unknown suite"),
        ("bench mdp-10-v0 gredy", "did you mean 'greedy'"),
        ("bench mdp-10-v0 x=", "unknown agent ''"),
        ("bench mdp-10-v0 ~nobody-here", "unknown agent"),
        ("bench mdp-10-v0 runs/none", "runs/none"),
        ("bench mdp-10-v0 empty", "not a complete run folder"),
        ("bench mdp-10-v0 notes.json", "is a file"),
        ("bench mdp-10-v0 my_agents.py", "my_agents.py:MyAgent"),
        ("bench mdp-10-v0 my_agents:Fin", "did you mean 'Fine'"),
        ("bench mdp-10-v0 my_agents:", "unknown name in my_agents"),
        ("bench mdp-10-v0 :Fine", "cannot import ''"),
        ("bench mdp-10-v0 my_agent:Fine", "No module named 'my_agent'"),
        ("bench mdp-10-v0 other.py:Fine", "there is no file other.py"),
        ("bench mdp-10-v0 typo:Fine", "SyntaxError"),
        ("bench mdp-10-v0 exits:Fine", "SystemExit: 0 (exits.py, line 1"),
        ("bench mdp-10-v0 random.py:Fine", "rename it"),
        ("bench mdp-10-v0 my_agents:FAULTY", "not an instance of TrialSuite"),
        ("bench my_agents:Fine", "a suite must be"),
        ("bench my_agents:FAULTY", "IndexError: list index out of range (my_agents.py"),
        ("bench mdp-10-v0 --num-tasks 0", "num_tasks for mdp-10-v0"),
        ("bench mdp-10-v0 --seed -1", "--seed must be"),
        ("bench mdp-10-v0 --episodes 3", "is a suite, with settings of its own"),
        ("bench metarl/TabularMDP-v0", "how many --episodes"),
        ("bench metarl/TabularMPD-v0 --episodes 2", "did you mean 'metarl/TabularMDP-v0'"),
        ("bench metarl/Lewis-v0 --episodes 2", "is a game"),
        ("bench mdp-10-v0 random --workers 0", "workers must be"),
        ("bench mdp-10-v0 random --record steps.npz", "takes a folder"),
        ("bench mdp-10-v0 --json --format csv", "give one"),
        ("bench mdp-10-v0 --against prsl", "did you mean 'psrl'"),
        ("bench mdp-10-v0,switch-3-v0 --format csv", "cannot share a CSV"),
        ("bench mdp-10-v0 --out r.csv", "must end in .json"),
        ("bench mdp-10-v0 --out notes.json", "adds only to a results file"),
        ("bench mdp-10-v0 --out notes.json/r.json", "notes.json is a file"),
        ("bench mdp-10-v0 agents.v2.py:Fine", "two dots"),
        ("report god.json", "did you mean 'good.json'"),
        ("report rial-swich-3", "did you mean 'rial-switch-3'"),
        ("report good.json --format csv --out r.html", "use > in place of --out"),
        ("report", "at least one"),
        ("report missing.json", "missing.json"),
        ("report notes.json", "notes.json is not a results file"),
        ("report my_agents.py", "not valid JSON"),
        ("report empty", "holds no results file"),
        ("report none.json", "there are no results"),
        ("report none.json --format csv", "needs a results file"),
        ("report good.json --out good.json", "must end in .html"),
        ("report good.json --against oracel", "did you mean 'oracle'"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(metarl, words, complaint):
    files = {"notes.json": "{}", "none.json": "[]", "typo.py": "def", "random.py": ""}
    files["agents.v2.py"] = ""
    for name, text in {**files, "exits.py": "raise SystemExit(0)"}.items():
        Path(name).write_text(text)
    Path("empty").mkdir()
    shutil.copy(Path(__file__).parents[1] / "legacy/results/results-v1.json", "good.json")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    status, output, errors = metarl(*words.split())
    (line,) = errors.replace("imported\n", "").splitlines()
    assert (status, output) == (1, "")
    assert line.startswith("metarl: error: ")
    assert complaint in line
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_a_run_that_has_lost_its_checkpoint_is_named(metarl, runs):
    shutil.copytree(runs, "all")
    Path("all/seed=1/checkpoint.safetensors").unlink()
    status, output, errors = metarl("bench", "mdp-adapt-v0", "all", *QUICK, "--json")
    assert (status, len(json.loads(output))) == (1, 1)
    assert "seed=1 is not a complete run folder: it has no checkpoint" in errors
