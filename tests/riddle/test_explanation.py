"""A riddle team as a decision tree."""

from fractions import Fraction

import numpy as np

from metarl_agents.baselines import BASELINES
from metarl_agents.riddle import tree
from metarl_agents.riddle.explanation import explain
from metarl_agents.riddle.tree import DAY, SWITCH, TELL, VISITS, Split, Tree
from metarl_envs import SwitchRules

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
