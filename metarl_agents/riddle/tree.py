"""A decision tree over what a prisoner can remember. It is itself a team that can be scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metarl_envs import SwitchRules

Facts = NDArray[np.int64]
"""(rows, len(QUESTIONS)), all of it from one prisoner's own history."""

QUESTIONS = (  # each fact, as the question whether it is above a threshold
    "day {above} or later?",
    "visit number {above} or later?",
    "is the switch {setting}?",
    "was it {setting} on my last visit?",
    "did I leave it {setting} last time?",
    "is it changed from how I left it?",
    "have I changed it at least {times}?",
    "have I found it changed at least {times}?",
    "first visit on day {above} or later?",
    "{above} or more days since my last visit?",
    "am I prisoner {above} or higher?",
)
DAY, VISITS, SWITCH, LAST_SEEN, LEFT, DIFFERS, CHANGES, SURPRISES, FIRST_DAY, WAITED, ME = range(11)
TELL = 1
"""The action of every leaf that tells: the message no longer matters."""


def no_facts(prisoner: int, rows: int = 1) -> Facts:
    facts = np.zeros((rows, len(QUESTIONS)), np.int64)
    facts[:, ME] = prisoner
    return facts


def morning(facts: Facts, observations: NDArray[np.float32], rules: SwitchRules) -> Facts:
    """The facts on which today's decision rests."""
    today, here = facts.copy(), observations[:, 0] > 0
    switch = observations[:, 1 : 1 + rules.num_messages].argmax(axis=1)
    returning = facts[:, VISITS] > 0
    today[:, DAY] += 1
    today[:, WAITED] += returning
    today[:, VISITS] += here
    today[:, SWITCH] = switch
    today[:, DIFFERS] = here & returning & (switch != facts[:, LEFT])
    today[:, SURPRISES] += today[:, DIFFERS]
    today[:, FIRST_DAY] += today[:, DAY] * (here & ~returning)
    return today


def evening(facts: Facts, observations: NDArray[np.float32], actions: NDArray[Any]) -> Facts:
    """The facts once the prisoner has acted."""
    visited, message = facts.copy(), actions // 2
    visited[:, CHANGES] += message != facts[:, SWITCH]
    visited[:, LAST_SEEN], visited[:, LEFT], visited[:, WAITED] = facts[:, SWITCH], message, 0
    return np.where(observations[:, :1] > 0, visited, facts)


@dataclass(frozen=True)
class Split:
    """Is `fact` above `threshold`? A leaf is an action."""

    fact: int
    threshold: int
    yes: "Split | int"
    no: "Split | int"


Node = Split | int


def decide(node: Node, facts: Facts) -> NDArray[np.int64]:
    if isinstance(node, int):
        return np.full(len(facts), node)
    above = facts[:, node.fact] > node.threshold
    return np.where(above, decide(node.yes, facts), decide(node.no, facts))


def leaves(node: Node) -> int:
    return 1 if isinstance(node, int) else leaves(node.yes) + leaves(node.no)


def joined(fact: int, threshold: int, yes: Node, no: Node) -> Node:
    """A split, unless its answer makes no difference."""
    return yes if yes == no else Split(fact, threshold, yes, no)


def prunings(node: Node) -> Iterator[Node]:
    """Each tree made by replacing one split with one of its branches."""
    if isinstance(node, Split):
        yield from (node.yes, node.no)
        yield from (joined(node.fact, node.threshold, yes, node.no) for yes in prunings(node.yes))
        yield from (joined(node.fact, node.threshold, node.yes, no) for no in prunings(node.no))


@dataclass(frozen=True)
class Tree:
    """The `Strategy` in which every prisoner follows one tree when in the room."""

    root: Node
    rules: SwitchRules

    def start(self, prisoner: int) -> Facts:
        return no_facts(prisoner)

    def respond(
        self, prisoner: int, memory: Facts, observations: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], Facts]:
        facts = morning(memory, observations, self.rules)
        actions = decide(self.root, facts)
        return actions, evening(facts, observations, actions)

    def label(self, node: Node) -> str:
        one_bit = self.rules.message_bits == 1
        if isinstance(node, int):
            if node == TELL or not self.rules.message_bits:
                return "TELL" if node == TELL else "wait"
            return f"set it {('off', 'on')[node // 2] if one_bit else f'to {node // 2}'}"
        above = node.threshold + 1
        if (node.fact, above) in ((VISITS, 2), (WAITED, 1)):
            return "have I been here before?"
        return QUESTIONS[node.fact].format(
            above=above,
            setting="on" if one_bit else f"at {above} or more",
            times="once" if above == 1 else f"{above} times",
        )

    def lines(self, node: Node | None = None) -> Iterator[str]:
        node = self.root if node is None else node
        yield self.label(node)
        if isinstance(node, Split):
            for answer, branch, rail in (("+- yes: ", node.yes, "|"), ("+- no:  ", node.no, " ")):
                first, *rest = self.lines(branch)
                yield answer + first
                yield from (f"{rail:<8}{line}" for line in rest)
