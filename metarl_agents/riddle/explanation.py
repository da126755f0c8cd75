"""A team's protocol in words and as a picture, with how far it can be trusted."""

import textwrap
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metarl_agents.riddle.fitting import fit_tree
from metarl_agents.riddle.tree import TELL, Node, Split, Tree, leaves
from metarl_envs import SwitchRules
from metarl_envs.checks import whole
from metarl_envs.exact import Strategy, TeamValue, losing_visits, oracle_value, play, team_value
from metarl_envs.games.switch.values import enumerable

MAX_LEAVES = 32
MAX_PRISONER_DAYS = 512
"""Prisoners times days. Pruning replays the games for every candidate tree."""
_LEAF_COLOURS: dict[Node, str] = {TELL: "#bfe8cf", 0: "#d5dbe3"}


@dataclass(frozen=True)
class Explanation:
    tree: Tree
    agreement: float
    """The share of the team's decisions in the room that the tree repeats."""
    team_value: TeamValue
    tree_value: TeamValue
    failures: list[tuple[tuple[int, ...], float]] | None
    """The team's shortest lost games with their rewards; None if there are too many to search."""

    def _score(self, value: TeamValue) -> str:
        rules = self.tree.rules
        oracle = float(oracle_value(rules))
        share = f" ({value.mean / oracle:.3f} of the oracle)" if oracle else ""
        if value.exact is None:
            return f"{value.mean:.4f} +/- {value.ci95[1] - value.mean:.4f} by sampling{share}"
        sequences = rules.num_agents**rules.days
        return f"exactly {value.exact * sequences}/{sequences}{share}"

    def text(self) -> str:
        lines = ["When I am in the room:", "", *self.tree.lines(), ""]
        lines += [
            f"The team scores {self._score(self.team_value)}.",
            f"This tree scores {self._score(self.tree_value)},",
            f"and repeats {self.agreement:.1%} of the team's decisions.",
            "",
        ]
        if self.failures is None:
            lines.append("There are too many visit sequences to search for failures.")
        elif not self.failures:
            lines.append("The team never tells wrongly, and wins every game that can be won.")
        else:
            lines.append("The shortest visit sequences on which the team fails:")
            lines += [
                f"  {' '.join(map(str, visits))}: {'tells too early' if reward else 'never tells'}"
                for visits, reward in self.failures
            ]
        return "\n".join(lines)

    def figure(self) -> Figure:
        """The tree."""
        root = self.tree.root
        size = (max(6.5, 2.1 * _depth(root) + 2), 0.55 * leaves(root) + 1.1)
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots()
        self._draw_node(axes, root, 0, 0)
        axes.set(xlim=(-0.5, _depth(root) + 0.4), ylim=(leaves(root) - 0.5, -0.5))
        axes.axis("off")
        title = f"When I am in the room\nThis tree scores {self._score(self.tree_value)}"
        axes.set_title(title, fontsize=10)
        return figure

    def _draw_node(self, axes: Axes, node: Node, depth: int, first_row: int) -> float:
        """Draw a subtree with its leaves from `first_row` on, and return its own row."""
        row, colour = float(first_row), _LEAF_COLOURS.get(node, "#fdeeb3")
        if isinstance(node, Split):
            rows = {
                "yes": self._draw_node(axes, node.yes, depth + 1, first_row),
                "no": self._draw_node(axes, node.no, depth + 1, first_row + leaves(node.yes)),
            }
            row, colour = sum(rows.values()) / 2, "white"
            for answer, end in rows.items():
                axes.plot([depth, depth, depth + 1], [row, end, end], color="#7b8794", linewidth=1)
                axes.text(
                    depth + 0.47, end, answer, size=8, ha="right", va="bottom", color="#52606d"
                )
        box = {"boxstyle": "round,pad=0.35", "facecolor": colour, "edgecolor": "#7b8794"}
        label = textwrap.fill(self.tree.label(node), 22)
        axes.text(depth, row, label, size=9, ha="center", va="center", bbox=box)
        return row


def _depth(node: Node) -> int:
    return 0 if isinstance(node, int) else 1 + max(_depth(node.yes), _depth(node.no))


def explain(team: Strategy, rules: SwitchRules, max_leaves: int = 10) -> Explanation:
    """Distil a deterministic team into one decision tree, and score both."""
    whole("prisoners times days", rules.num_agents * rules.days, 1, MAX_PRISONER_DAYS)
    tree, agreement = fit_tree(team, rules, whole("max_leaves", max_leaves, 2, MAX_LEAVES))
    failures = None
    if enumerable(rules):
        failures = [
            (visits, play(team, rules, [visits + (0,) * (rules.days - len(visits))]).item())
            for visits in losing_visits(team, rules, limit=8)
        ]
    return Explanation(tree, agreement, team_value(team, rules), team_value(tree, rules), failures)
