"""Tell what kind of agent was given, and refuse one that does not fit the suite."""

import os
from pathlib import Path
from typing import Any

from metarl_agents.baselines import BASELINES, Baseline, kind_of
from metarl_agents.benchmark import control
from metarl_agents.benchmark.suites import AdaptationSuite, RiddleSuite, Suite, find_suite
from metarl_agents.registry import shipped_agents
from metarl_envs.checks import one_of

BUILT_IN = (*BASELINES, control.NAME)


def built_in_agents(suite: str | Suite) -> list[str]:
    """The names that `evaluate` takes for this suite."""
    suite = find_suite(suite)
    kind = "riddle" if isinstance(suite, RiddleSuite) else kind_of(suite.make_env().distribution)
    names = [name for name, baseline in BASELINES.items() if kind in baseline.kinds]
    return [*names, control.NAME] if suite.name in control.step_sizes() else names


def name_of(agent: Any) -> str:
    """The default name in tables."""
    if isinstance(agent, str):
        return agent
    names = (getattr(agent, attribute, None) for attribute in ("name", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(agent).__name__)


def is_learner(agent: Any) -> bool:
    """Whether it adapts a policy to many tasks at once, as `MAML` does."""
    return hasattr(agent, "adapt_batch") and not isinstance(agent, type)


def contender(agent: Any, name: str, suite: Suite, seed: int) -> Any:
    """What plays: a factory, an object with `adapt_batch`, or a `Strategy`."""
    built = not isinstance(agent, type)
    if isinstance(agent, str | os.PathLike):
        agent = _built_in(os.fspath(agent), suite, seed)
    elif isinstance(agent, Baseline) and name_of(agent) in BASELINES:
        _check_plays(name_of(agent), suite)
    elif not built and hasattr(agent, "learn") and not hasattr(agent, "act"):
        raise TypeError(f"give a trained {name_of(agent)}, not the class")
    if built and hasattr(agent, "strategy") and isinstance(suite, RiddleSuite):
        return agent.strategy(suite.rules)
    if is_learner(agent):
        if not isinstance(suite, AdaptationSuite):
            raise ValueError(
                f"{name} is scored after adapting, and {suite.name} scores something else;"
                " use an adaptation suite, such as mdp-adapt-v0"
            )
        return agent
    if built and (hasattr(agent, "team") or hasattr(agent, "respond")):
        return _team(agent if hasattr(agent, "respond") else agent.team(), name, suite)
    if not callable(agent):
        raise TypeError(
            f"an agent is built afresh for each task, so give a class or a function that takes"
            f" (spec, rng), not an instance of {type(agent).__name__}"
        )
    return agent


def _built_in(name: str, suite: Suite, seed: int) -> Any:
    if name not in BUILT_IN and (name in shipped_agents() or Path(name, "config.json").exists()):
        raise ValueError(f"{name} is a trained agent; pass load({name!r})")
    if one_of("agent", name, BUILT_IN) != control.NAME or not isinstance(suite, AdaptationSuite):
        _check_plays(name, suite)
        return BASELINES[name]
    if suite.name not in control.step_sizes():
        raise ValueError(
            f"{name} has no tuned step size for {suite.name}; evaluate MAML(env,"
            " inner_step_size=...) without learn(), and choose the size on the validation split"
        )
    return control.untrained(suite, seed, control.step_sizes()[suite.name])


def _check_plays(name: str, suite: Suite) -> None:
    if name not in (fitting := built_in_agents(suite)):
        raise ValueError(f"{name} does not play {suite.name}; these do: {', '.join(fitting)}")


def _team(team: Any, name: str, suite: Suite) -> Any:
    if not isinstance(suite, RiddleSuite):
        raise ValueError(f"{name} is a team, and plays riddle suites, not {suite.name}")
    wanted = suite.rules.num_agents
    if (size := getattr(team, "num_agents", wanted)) != wanted:
        raise ValueError(f"{name} is a team of {size}, and {suite.name} has {wanted} prisoners")
    return team
