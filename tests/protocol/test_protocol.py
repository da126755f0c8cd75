from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from metarl_agents import RIAL
from metarl_agents.baselines import BASELINES
from metarl_agents.cli import main
from metarl_agents.riddle import tree
from metarl_agents.riddle.explanation import explain
from metarl_agents.riddle.tree import DAY, SWITCH, TELL, VISITS, Split, Tree
from metarl_envs import SwitchRules, switch_riddle_v0

RULES = SwitchRules(3)


def test_facts_follow_a_worked_history():
    facts, rows = tree.no_facts(2), []
    for seen, action in [([0, 0, 0], 2), ([1, 1, 0], 2), ([0, 0, 0], 0), ([1, 1, 0], 0)]:
        observations = np.float32([seen])
        today = tree.morning(facts, observations, RULES)
        facts = tree.evening(today, observations, np.array([action]))
        rows.append(today[0].tolist())
    # day, visits, switch, last seen, left, differs, changes, surprises, first day, waited, me
    assert rows[1] == [2, 1, 0, 0, 0, 0, 0, 0, 2, 0, 2]
    assert rows[3] == [4, 2, 0, 0, 1, 1, 1, 1, 2, 2, 2]


def test_the_last_day_team_is_one_question_and_fails_as_expected():
    found = explain(BASELINES["last-day"].strategy(RULES), RULES)
    assert list(found.tree.lines()) == ["day 6 or later?", "+- yes: TELL", "+- no:  set it off"]
    assert found.tree_value.exact == found.team_value.exact == Fraction(351, 729)
    assert found.failures[0] == ((0, 0, 0, 0, 0, 0), -1)
    assert "0 0 0 0 0 0: tells too early" in found.text()


def test_a_team_that_is_a_tree_is_recovered_by_score():
    # The second newcomer turns the switch on, and a newcomer who finds it on is the third.
    newcomer = Split(SWITCH, 0, TELL, Split(DAY, 1, 2, 0))
    team = Tree(Split(VISITS, 1, Split(SWITCH, 0, 2, 0), newcomer), RULES)
    found = explain(team, RULES)
    assert found.tree_value.exact == found.team_value.exact == Fraction(540, 729)
    assert found.failures == []
    small = explain(team, RULES, max_leaves=2)
    assert tree.leaves(small.tree.root) <= 2
    assert small.tree_value.exact < small.team_value.exact


def test_a_riddle_too_large_to_enumerate_is_sampled():
    rules = SwitchRules(5, message_bits=0)
    text = explain(BASELINES["last-day"].strategy(rules), rules).text()
    assert "day 14 or later?" in text
    assert "by sampling" in text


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
