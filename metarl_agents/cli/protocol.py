"""`metarl protocol`."""

from pathlib import Path
from typing import Annotated

import tyro

from metarl_agents.baselines import BASELINES
from metarl_agents.cli.entries import resolve_agent
from metarl_agents.cli.flags import Maybe
from metarl_agents.cli.outputs import prepare_output
from metarl_envs import SwitchRules
from metarl_envs.exact import Strategy
from metarl_envs.files import expanded
from metarl_envs.registry import RIDDLE_ID


def protocol(
    agent: Annotated[str, tyro.conf.arg(metavar="AGENT")],
    /,
    *,
    max_leaves: int = 10,
    num_agents: Maybe[int] = None,
    out: Maybe[Path] = None,
) -> None:
    """Print and draw a riddle team's protocol as a decision tree.

    Args:
        agent: A RIAL or DIAL run folder, a shipped team, best-known or last-day.
        max_leaves: The largest tree to show.
        num_agents: The number of prisoners, for best-known and last-day. By default 3.
        out: The PNG to write. By default NAME-protocol.png, here.
    """
    team, rules = _team(agent, num_agents)
    picture = prepare_output(out or f"{expanded(agent).resolve().name}-protocol.png", ".png")
    from metarl_agents.riddle.explanation import explain

    explanation = explain(team, rules, max_leaves)
    print(explanation.text())
    explanation.draw(picture)
    print(f"\nThe tree is drawn in {picture}")


def _team(name: str, num_agents: int | None) -> tuple[Strategy, SwitchRules]:
    if name in BASELINES:
        rules = SwitchRules(3 if num_agents is None else num_agents)
        return BASELINES[name].strategy(rules), rules
    agent = resolve_agent(name)
    if not hasattr(agent, "team") or agent.record.env.id != RIDDLE_ID or agent.record.env.wrappers:
        raise ValueError(f"{name} is not a RIAL or DIAL team trained on the plain switch riddle")
    rules = SwitchRules(**agent.record.env.arguments)
    if num_agents not in (None, rules.num_agents):
        raise ValueError(f"{name} has {rules.num_agents} prisoners, got --num-agents {num_agents}")
    return agent.team(), rules
