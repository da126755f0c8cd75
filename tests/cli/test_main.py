import dataclasses
import os
import subprocess
import sys

import pytest

from metarl_agents.baselines import BASELINES
from metarl_agents.benchmark import SUITES
from metarl_agents.cli import COMMANDS
from metarl_agents.cli.flags import read_value, read_values
from metarl_agents.registry import ALGORITHMS, shipped_agents
from metarl_envs import DISTRIBUTIONS


def test_list_names_everything(metarl):
    done = metarl("list")
    names = {line.split()[0] for line in done.out.splitlines() if line.startswith("  ")}
    assert done.status == 0
    assert names >= {*DISTRIBUTIONS, *SUITES, *ALGORITHMS, *BASELINES, *shipped_agents()}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(metarl, command):
    assert f"  {command} " in metarl("--help").out
    done = metarl(f"{command} --help")
    assert (done.status, done.err) == (0, "")
    assert f"usage: metarl {command}" in done.out


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_setting_is_a_flag_with_its_docstring(metarl, algorithm):
    text = metarl(f"train {algorithm} --help").out
    for field in dataclasses.fields(ALGORITHMS[algorithm].config):
        assert f"--{field.name.replace('_', '-')}" in text
    assert "The torch device" in text
    assert ("--num-agents" in text) == (algorithm in ("rial", "dial", "ippo", "mappo"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (".5", 0.5),
        ("1e-3", 0.001),
        ("true", True),
        ("None", None),
        ("[.5,1]", [0.5, 1]),
        ("a b", "a b"),
    ],
)
def test_a_value_is_read_as_json_or_python_or_text(text, value):
    assert read_value(text) == value


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1, 2,tanh", [1, 2, "tanh"]),
        ("[32],[64,64]", [[32], [64, 64]]),
        ("(32,),(64,64)", [(32,), (64, 64)]),
        ("[[0,1],[2,3]],[]", [[[0, 1], [2, 3]], []]),
        ('{"a":2,"b":3},4', [{"a": 2, "b": 3}, 4]),
    ],
)
def test_a_grid_is_split_only_at_commas_outside_brackets(text, values):
    assert read_values(text) == values


def test_help_and_list_load_nothing_heavy_and_suit_an_ascii_console():
    code = """
import sys
from metarl_agents.cli import main
main(["--help"])
assert "numpy" not in sys.modules
for line in ("list", "train maml --help", "sweep rial --help"):
    assert main(line.split()) == 0
assert main("train maml --seed x".split()) == 1
assert not {"torch", "scipy", "matplotlib"} & set(sys.modules)
"""
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Navigation2D" in done.stdout
    assert b"\\u25" not in done.stdout


def test_a_closed_standard_output_is_not_an_error(metarl, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert metarl("--version").status == 0


@pytest.mark.skipif(os.name != "posix", reason="closes a pipe")
def test_a_closed_pipe_is_not_an_error_message():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "metarl_agents", "--help"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train", "needs an algorithm"),
        ("train mmal", "did you mean 'maml'"),
        ("train maml --env nowhere.py:make", "error: there is no file nowhere.py"),
        ("sweep rial --grid num_agents=3,4", "as env.num_agents"),
        ("train maml --seed -1", "seed must be"),
        ("train maml --discount nan", "discount must be"),
        ("train maml --inner-step-size -1", "from 0 to 1,000,000,000, got"),
        ("train maml --hidden-sizes 99999999", "hidden_sizes must be"),
        ("train maml --device gpu", "device 'gpu'"),
        ("train maml --threads 0", "threads must be"),
        ("train maml --env TabularMDP-v0", "did you mean 'metarl/TabularMDP-v0'"),
        ("train maml --env metarl/SwitchRiddle-v0", "Gymnasium env"),
        ("train maml --env CartPole-v1", "sample_tasks"),
        ("train maml --env no_such_module:Env-v0", "no_such_module"),
        ("train maml --env-args horizn=3", "did you mean 'horizon'"),
        ("train maml --env-args horizon", "NAME=VALUE"),
        ("train maml --env-args horizon=3 horizon=4", "twice"),
        ("train maml --env-args num_states=10000000", "num_states must be"),
        ("train rial --num-agents 1", "num_agents must be"),
        ("train rial --env metarl/TabularMDP-v0", "ParallelEnv"),
        ("train --config nowhere.json", "nowhere.json"),
        ("sweep maml --grid taskz=1,2", "did you mean 'tasks'"),
        ("sweep maml --grid tasks=1,,2", "tasks must be"),
        ("sweep maml --seeds 1 1", "twice"),
        ("sweep maml --workers 0", "workers must be"),
        ("sweep maml --device gpu", "device 'gpu'"),
        ("sweep maml --env CartPole-v1", "sample_tasks"),
        ("train maml --preset referense", "did you mean 'reference'"),
        ("train maml --env-steps -1", "env_steps must be"),
        ("train maml --lanes 0", "lanes must be"),
        ("train maml --horizon 3 --env-args horizon=4", "twice"),
        ("train maml --modules polcy=os:getcwd", "no module called polcy"),
        ("train maml --modules policy=Net", "FILE.py:NAME"),
        ("train mine.py", "mine.py:Mine"),
        ("train pathlib:Path", "needs a method step"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(metarl, tmp_path, line, message):
    done = metarl(line)
    assert done.status == 1
    assert done.out == ""
    assert done.err.startswith("metarl: error: ")
    assert done.err.count("\n") == 1
    assert message in done.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("list everything", "everything"),
        ("train maml --iteratons 3", "--iterations"),
        ("train maml --num-agents 3", "--num-agents"),
        ("train maml --seed one", "--seed"),
        ("train maml --nonlinearity rleu", "relu"),
        ("sweep maml --seed 1", "--seeds"),
    ],
)
def test_a_bad_flag_is_named_and_writes_nothing(metarl, tmp_path, line, message):
    done = metarl(line)
    assert (done.status, done.out, list(tmp_path.iterdir())) == (1, "", [])
    assert message in done.err
