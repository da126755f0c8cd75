"""Fit a tree to a team's decisions, then prune it by what it scores."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from metarl_agents.riddle import tree
from metarl_agents.riddle.tree import Facts, Node, Tree
from metarl_envs import SwitchRules
from metarl_envs.exact import Strategy, oracle_value, play
from metarl_envs.streams import generator

_GAMES = 4096
_GROWN_PER_KEPT = (1, 2, 4)  # Gini spends leaves on messages that nobody heeds, so overgrow
_NEGLIGIBLE = 0.002  # of the oracle's value: a question worth less than this is dropped


def decisions(
    team: Strategy, rules: SwitchRules, visits: NDArray[Any]
) -> tuple[Facts, NDArray[np.int64]]:
    """The occupant's facts and action on each day of each game."""
    prisoners, rows = range(rules.num_agents), np.zeros(len(visits), int)
    memories = [team.start(prisoner)[rows] for prisoner in prisoners]
    known = [tree.no_facts(prisoner, len(visits)) for prisoner in prisoners]
    state, playing = rules.start(visits[:, 0]), np.ones(len(visits), bool)
    facts, choices = [], []
    for day in range(rules.days):
        chosen = np.zeros(len(visits), rules.dtype)
        for p in prisoners:
            seen, here = rules.observe(state, p), visits[:, day] == p
            actions, memories[p] = team.respond(p, memories[p], seen)
            today = tree.morning(known[p], seen, rules)
            known[p] = tree.evening(today, seen, actions)
            chosen[here] = actions[here]
            facts.append(today[here & playing])
            choices.append(np.where(actions % 2, tree.TELL, actions)[here & playing])
        state, _, over = rules.step(state, chosen, visits[:, (day + 1) % rules.days])
        playing &= ~over
    return np.concatenate(facts), np.concatenate(choices)


def _grow(facts: Facts, actions: NDArray[np.int64], size: int) -> Node:
    model = DecisionTreeClassifier(max_leaf_nodes=size, random_state=0).fit(facts, actions)
    nodes = model.tree_

    def convert(index: int) -> Node:
        no, yes = nodes.children_left[index], nodes.children_right[index]
        if no < 0:
            return int(model.classes_[nodes.value[index].argmax()])
        fact, threshold = int(nodes.feature[index]), int(nodes.threshold[index])
        return tree.joined(fact, threshold, convert(yes), convert(no))

    return convert(0)


def fit_tree(team: Strategy, rules: SwitchRules, max_leaves: int) -> tuple[Tree, float]:
    """A tree of at most `max_leaves`, and the share of the team's decisions that it repeats."""
    (visits,) = rules.draw(generator(0, "protocol"), (_GAMES, rules.days))
    facts, actions = decisions(team, rules, visits)
    per_leaf = _NEGLIGIBLE * float(oracle_value(rules))

    @functools.cache
    def worth(root: Node) -> float:
        return float(play(Tree(root, rules), rules, visits).mean()) - per_leaf * tree.leaves(root)

    def pruned(root: Node) -> Node:
        while tree.leaves(root) > 1:
            smaller = max(tree.prunings(root), key=worth)
            if tree.leaves(root) <= max_leaves and worth(smaller) < worth(root):
                break
            root = smaller
        return root

    # Greedy splits are drawn to roundabout facts, so day, visits and switch are also tried alone.
    grown = (
        _grow(known, actions, times * max_leaves)
        for known in (facts[:, : tree.SWITCH + 1], facts)
        for times in _GROWN_PER_KEPT
    )
    root = max(map(pruned, grown), key=worth)
    return Tree(root, rules), float(np.mean(tree.decide(root, facts) == actions))
