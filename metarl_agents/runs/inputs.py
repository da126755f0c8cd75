"""Whether an agent may be scored on an env that it was not trained on.

Another prior is a fair test. Inputs or actions that mean something else are not. The rule goes by
what the envs declare: their spaces, their classes and those of their wrappers.
"""

from typing import Any

from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.spaces import Spaces
from metarl_agents.runs.description import ANYTHING, describe_env, in_full
from metarl_agents.runs.record import EnvRecord
from metarl_agents.runs.run import Run
from metarl_agents.runs.spaces import describe_spaces


def _spaces_by_agent(env: Any) -> dict[Any, Spaces]:
    if not hasattr(env, "possible_agents"):
        return {None: Spaces.of(env)}
    return {a: Spaces(env.observation_space(a), env.action_space(a)) for a in env.possible_agents}


def _check_spaces(own: Any, env: Any) -> None:
    if describe_spaces(own) == describe_spaces(env):
        return
    ours, theirs = _spaces_by_agent(own), _spaces_by_agent(env)
    if list(ours) != list(theirs):
        told = [
            "one agent" if None in each else f"a team of {len(each)}" for each in (ours, theirs)
        ]
        if told[0] == told[1]:
            told = [f"a team of {', '.join(map(str, each))}" for each in (ours, theirs)]
        raise ValueError(f"it is {told[0]}, and this env is for {told[1]}")
    for agent, spaces in ours.items():
        spaces.check_same(theirs[agent].observations, theirs[agent].actions)


def _check_meaning(own: EnvRecord, other: EnvRecord, reads_rewards: bool) -> None:
    if not own.kinds:  # an older run, loaded without its env
        if str(own) != str(other):
            raise ValueError("nothing shows that its inputs mean the same; load it with its env")
        return
    for what in ("observations", "actions", "rewards" * reads_rewards, ANYTHING):
        # A wrapper that may change anything has values of all sorts, such as a prior.
        compared = slice(1, 2 if what == ANYTHING else 3)
        ours, theirs = ([t[compared] for t in r.transforms if t[0] == what] for r in (own, other))
        if ours != theirs:
            odd = [each[0] for each in ours + theirs if (each in ours) != (each in theirs)]
            raise ValueError(
                f"the wrapper {(odd or ours[0])[0]} may change {what}, and is not as in training; "
                "if the inputs do mean the same, give this env to load(path, env, resume=True)"
            )
    if not set(own.kinds) & set(other.kinds):
        raise ValueError("it is another kind of env, or its messages travel in another way")


def _shift(own: EnvRecord, other: EnvRecord) -> str:
    """What set the env of training apart."""
    named = [k for k, v in own.arguments.items() if other.arguments.get(k, v) != v]
    arguments = [f"{k}={own.arguments[k]}" for k in named if k not in own.data]
    place = f"on {own}" if str(own) != str(other) else ""
    given = f"with {', '.join(arguments)}" if arguments and own.id == other.id else ""
    return "trained " + (f"{place} {given}".strip() or "on a variant of this env")


def check_inputs(run: Run, env: Any) -> str:
    """See `Agent.check_inputs`."""
    run.claim_modules()
    env, trainer = EnvSource.of(env).env, run.algorithm.trainer
    own, other = in_full(run.record.env), in_full(describe_env(env))
    try:
        if not getattr(trainer, "any_size", False):
            _check_spaces(run.source.env, env)
        if not own.changes(other, doubts=False):
            return ""
        _check_meaning(own, other, getattr(trainer, "reads_rewards", False))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"this agent, {_shift(own, other)}, cannot be scored on {other}: {error}"
        ) from error
    return _shift(own, other)
