"""`metarl protocol`."""

import pytest
from PIL import Image

from metarl_agents import RIAL
from metarl_agents.cli import main
from metarl_envs import switch_riddle_v0


def test_the_command_explains_a_run_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    RIAL(switch_riddle_v0.parallel_env(message_bits=2), seed=0).learn(3).save("my run")
    assert main(["protocol", "my run", "--max-leaves", "3"]) == 0
    printed = capsys.readouterr().out
    assert "The team scores exactly" in printed
    assert "With messages scrambled" in printed
    for name in ("my run-protocol.png", "my run-protocol-measures.png"):
        with Image.open(name) as picture:
            assert picture.width > 600


def test_the_command_measures_and_crosses_a_users_teams(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "codes.py").write_text(
        "from metarl_agents.measures import Memoryless\n"
        "plain = Memoryless(lambda agent, seen: seen[:, :2].argmax(axis=1))\n"
        "flipped = Memoryless(lambda agent, seen: seen[:, :2].argmin(axis=1))\n"
    )
    game = [
        "--env",
        "metarl/Lewis-v0",
        "--env-args",
        "num_objects=2",
        "num_messages=2",
        "noise=0.5",
    ]
    assert main(["protocol", "codes.py:flipped", *game, "--out", "one.png"]) == 0
    printed = capsys.readouterr().out
    assert "Return                    0.750\n" in printed
    assert "object 0: 1  (100%)" in printed
    assert main(["protocol", "codes.py:plain", "codes.py:flipped", *game]) == 0
    rows = [line.split()[1:] for line in capsys.readouterr().out.splitlines()[3:5]]
    assert rows == [["0.750", "0.250"], ["0.250", "0.750"]]
    assert {path.name for path in tmp_path.glob("*.png")} == {"one.png", "cross-play.png"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["psrl"], "does not play riddle"),
        (["best-knwon"], "did you mean 'best-known'"),
        (["untrained"], "is not a team"),
        (["last-day", "--max-leaves", "1"], "max_leaves"),
        (["last-day", "--num-agents", "40"], "prisoners times days"),
        (["last-day", "--games", "1"], "--games"),
        (["last-day", "--env", "metarl/Lewis-v0"], "does not play"),
        (["rial-switch-3", "--num-agents", "4"], "rial-switch-3"),
        (["last-day", "--out", "notes.txt"], ".png"),
    ],
)
def test_bad_input_is_one_line(arguments, message, capsys):
    assert main(["protocol", *arguments]) == 1
    assert message in capsys.readouterr().err
