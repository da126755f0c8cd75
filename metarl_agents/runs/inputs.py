"""Whether an agent may be scored on an env that it was not trained on.

Another prior is a fair test. Inputs or actions that mean something else are not.
"""

from collections.abc import Sequence
from typing import Any

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.lanes import game_spaces
from metarl_agents.rl.spaces import Spaces
from metarl_agents.runs.behaviour import BARE, Behaviour, changes_between
from metarl_agents.runs.environments import describe_env, in_full, is_built_in, other_names
from metarl_agents.runs.probe import probe
from metarl_agents.runs.record import EnvRecord
from metarl_agents.runs.run import Run
from metarl_agents.runs.spaces import describe_spaces


def _seats(env: Any) -> dict[Any, Spaces]:
    return game_spaces(env) if hasattr(env, "possible_agents") else {None: Spaces.of(env)}


def _check_spaces(own: Any, env: Any) -> None:
    if describe_spaces(own) == describe_spaces(env):
        return
    ours, theirs = _seats(own), _seats(env)
    if list(ours) != list(theirs):
        told = [
            "one agent" if None in seats else f"a team of {len(seats)}" for seats in (ours, theirs)
        ]
        if told[0] == told[1]:
            told = [f"a team of {', '.join(map(str, seats))}" for seats in (ours, theirs)]
        raise ValueError(f"it is {told[0]}, and this env is for {told[1]}")
    for agent, spaces in ours.items():
        spaces.check_same(theirs[agent].observations, theirs[agent].actions)


def _check_wrappers(own: Behaviour, other: Behaviour, parts: Sequence[str], alike: bool) -> None:
    """Refuse wrappers that do something else to one of `parts`. `alike`: they have equal names."""
    for part in parts:
        here, there = part in own.rewritten, part in other.rewritten
        if here != there:
            where = "in training, and do not here" if here else "here, and did not in training"
            raise ValueError(f"wrappers changed the {part} {where}")
        if here and (own.differs(other, part) or part == "actions"):
            other_bare = own.differs(other, BARE + part)
            # With other tasks under them, only their names and arguments can tell.
            told_alike = alike and not own.other_constants(other)
            if other_bare if part == "actions" else not (other_bare and told_alike):
                raise ValueError(f"wrappers changed the {part} in another way than they do here")


def _check_kind(own: Behaviour, other: Behaviour) -> None:
    """A state's number means nothing by itself. Other inputs must be those of one kind of env."""
    if own.one_hot and other.one_hot and own.channel == other.channel:
        return
    columns = {*zip(own.columns, other.columns, strict=False)}
    if own.one_hot != other.one_hot or columns & {("b", "r"), ("r", "b")}:
        raise ValueError("the columns of its observations hold other kinds of value")
    if own.channel != other.channel:
        raise ValueError("its messages travel in another way")
    if own.rules != other.rules or not {*own.classes} & {*other.classes}:
        raise ValueError("it is another kind of env")


def _shift(own: EnvRecord, other: EnvRecord) -> str:
    """What set the env of training apart."""
    own, other = in_full(own), in_full(other)
    arguments = [f"{k}={v}" for k, v in own.arguments.items() if other.arguments.get(k, v) != v]
    place = f"on {own}" if str(own) != str(other) else ""
    given = f"with {', '.join(arguments)}" if arguments and own.id == other.id else ""
    return " ".join(filter(None, ["trained", place, given]))


def check_inputs(run: Run, env: Any) -> str:
    """See `Agent.check_inputs`."""
    source, own = EnvSource.of(env), run.record.env
    other = describe_env(source.env)
    named_alike = not other_names(own, other)
    if named_alike and is_built_in(own):
        return ""
    trainer = run.algorithm.trainer
    parts = ["observations", "actions"] + ["rewards"] * getattr(trainer, "reads_rewards", False)
    try:
        if not getattr(trainer, "any_size", False):
            _check_spaces(run.source.env, source.env)
        ours = run.known_behaviours() or [b for b in [probe(run.source)] if b is not None]
        if not ours or (theirs := probe(source)) is None:
            if str(own) != str(other):
                raise ValueError(
                    "nothing shows that its inputs mean the same; load(path, env=...) with the "
                    "env of its training lets them be compared"
                )
        elif named_alike and not changes_between(ours, [theirs]):
            return ""
        else:
            _check_wrappers(ours[-1], theirs, parts, own.wrappers == other.wrappers)
            _check_kind(ours[-1], theirs)
            if _shift(own, other) == "trained":
                return "trained on a variant of this env"
    except (TypeError, ValueError) as error:
        shift = _shift(own, other)
        trained = "trained on an env of the same name" if shift == "trained" else shift
        raise ValueError(f"this agent, {trained}, cannot be scored on {other}: {error}") from error
    return "" if named_alike else _shift(own, other)
