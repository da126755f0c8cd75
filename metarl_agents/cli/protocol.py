"""`metarl protocol`."""

import io
from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import tyro

from metarl_agents.baselines import BASELINES
from metarl_agents.cli.entries import OwnCode, resolve_agent
from metarl_agents.cli.flags import Maybe, Pairs, read_pairs, read_value
from metarl_agents.cli.outputs import prepare_output
from metarl_agents.cli.request import env_source
from metarl_agents.importing import import_object
from metarl_agents.measures import cross_play, measure
from metarl_agents.measures.playing import NoMessages
from metarl_agents.report.labels import printable
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.players import is_deterministic
from metarl_agents.runs.environments import can_rebuild, source_of
from metarl_agents.runs.settings import as_keywords
from metarl_envs import SwitchRules
from metarl_envs.adapters.game_registry import GAMES
from metarl_envs.checks import whole
from metarl_envs.files import atomic_write, expanded
from metarl_envs.limits import MAX_LANES
from metarl_envs.streams import generator

_EXPLAINERS = {SwitchRules: "metarl_agents.riddle.explanation"}
"""By a game's rules, the module whose `explain` fits a tree. Each is slow to import."""


def protocol(
    agent: Annotated[str, tyro.conf.arg(metavar="AGENT")],
    others: Annotated[
        tuple[str, ...], tyro.conf.arg(metavar="[AGENT ...]", help_behavior_hint="")
    ] = (),
    /,
    *,
    env: Maybe[str] = None,
    env_args: Pairs = [],  # noqa: B006  (tyro appends to a copy)
    games: int = 1000,
    seed: int = 0,
    max_leaves: int = 10,
    num_agents: Maybe[int] = None,
    out: Maybe[Path] = None,
    algorithm: Maybe[str] = None,
    modules: Pairs = [],  # noqa: B006
) -> None:
    """Print and draw what a team's messages are worth, what they say and what they cause.

    In some games a team is also shown as a decision tree. Several teams give their cross-play.

    Args:
        agent: A team's run folder, a shipped team, or a scripted one such as best-known.
        others: More teams, to play with each other.
        env: An id, FILE.py:ID or FILE.py:FUNCTION. By default the game of the first team's
            training, on held-out data if it has any.
        env_args: Arguments of the env.
        games: How many games are sampled.
        seed: Seeds the games.
        max_leaves: The largest decision tree to show.
        num_agents: The same as --env-args num_agents=N.
        out: The PNG to write. By default NAME-protocol.png or cross-play.png, here.
        algorithm: The class, as FILE.py:CLASS, of runs of your own algorithm.
        modules: The networks of runs that had their own, as in encoder=mine.py:Net.
    """
    whole("--games", games, 2, MAX_LANES)
    whole("--seed", seed, 0)
    names, arguments = [agent, *others], read_pairs("--env-args", env_args, read_value)
    if num_agents is not None and arguments.setdefault("num_agents", num_agents) != num_agents:
        raise ValueError("--num-agents and --env-args give different numbers; give one")
    own = OwnCode(algorithm, read_pairs("--modules", modules, import_object))
    agents = [_agent(name, own) for name in names]
    usual = "cross-play" if others else f"{expanded(agent).resolve().name}-protocol"
    with closing(_source(names, agents, env, arguments)) as source:
        teams = [_team(*each, source, seed) for each in zip(names, agents, strict=True)]
        picture = prepare_output(out or f"{usual}.png", ".png")
        if others:
            _cross_play(names, teams, source, games, seed, picture)
        else:
            _describe(teams[0], source, games, seed, max_leaves, picture)


def _agent(name: str, own: OwnCode) -> Any:
    agent = BASELINES[name] if name in BASELINES else resolve_agent(name, own)
    if not any(hasattr(agent, method) for method in ("team_for", "team", "respond", "begin")):
        raise ValueError(f"{name} is not a team")
    return agent


def _source(
    names: Sequence[str], agents: Sequence[Any], env: str | None, arguments: dict[str, Any]
) -> EnvSource:
    """The game named, else that of the first trained team, else the first game there is.

    The id of that team's training stands for its game, with the arguments that it had.
    """
    named = None if env is None else env_source(env)
    trained = [each for each in zip(names, agents, strict=True) if hasattr(each[1], "record")]
    if not trained:
        return source_of(next(iter(GAMES)) if named is None else named, arguments)
    name, record = trained[0][0], trained[0][1].record.env
    if named is not None and not (named == record.id and can_rebuild(record)):
        return source_of(named, arguments)
    if not can_rebuild(record):
        given = record.id if record.rebuildable else "FUNCTION"
        raise ValueError(f"{name} was trained on {record}; name it with --env FILE.py:{given}")
    rules = GAMES[record.id](**as_keywords(record.arguments)).rules
    held_out = getattr(rules, "held_out", {})
    return source_of(record.id, as_keywords(record.arguments) | held_out | arguments)


def _team(name: str, agent: Any, source: EnvSource, seed: int) -> Any:
    if hasattr(agent, "team_for"):
        return agent.team_for(source.env, generator(seed, "protocol", name))
    if hasattr(agent, "check_inputs"):
        try:
            agent.check_inputs(source)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    return agent.team() if hasattr(agent, "team") else agent


def _describe(
    team: Any, source: EnvSource, games: int, seed: int, max_leaves: int, picture: Path
) -> None:
    env, explained = source.env, False
    explainer = _EXPLAINERS.get(type(env.rules)) if source.is_native else None
    if explainer and is_deterministic(team) and not (env.channel.noise or env.channel.cost):
        explanation = import_module(explainer).explain(team, env.rules, max_leaves)
        _show(explanation.text(), explanation.figure(), "The tree is", picture)
        picture, explained = picture.with_stem(f"{picture.stem}-measures"), True
    try:
        measures = measure(team, source, games, seed)
    except NoMessages:
        if explained:
            return
        raise
    given = env.arguments.items() if source.is_native else ()
    arguments = ", ".join(f"{key}={value!r}" for key, value in given if value is not None)
    heading = "\n" * explained + (f"In {env.env_id}({arguments}):\n" if arguments else "")
    _show(heading + measures.text(), measures.figure(), "The measures are", picture)


def _cross_play(
    names: Sequence[str], teams: list[Any], source: EnvSource, games: int, seed: int, picture: Path
) -> None:
    from metarl_agents.measures.pictures import cross_play_figure  # matplotlib is slow to import

    table, width = cross_play(teams, source, games, seed), max(8, *map(len, names))
    lines = ["The return with the first agent from the row's team, and the rest from the column's:"]
    lines += ["", "  ".join(f"{name:>{width}}" for name in ["", *names])]
    for name, row in zip(names, table, strict=True):
        lines.append("  ".join([f"{name:<{width}}", *(f"{value:>{width}.3f}" for value in row)]))
    _show("\n".join(lines), cross_play_figure(table, names), "The table is", picture)


def _show(text: str, figure: Any, subject: str, picture: Path) -> None:
    print("\n".join(map(printable, text.split("\n"))))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=110)
    atomic_write(picture, file.getvalue())
    print(f"\n{subject} drawn in {picture}")
