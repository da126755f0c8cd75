"""Tell what kind of agent was given, and refuse one that does not fit the suite."""

from typing import Any

from metarl_agents.algorithms import shipped_agents
from metarl_agents.baselines import BASELINES, Baseline, kind_of
from metarl_agents.benchmark import control
from metarl_agents.benchmark.suites import AdaptationSuite, RiddleSuite, Suite, find_suite
from metarl_envs.checks import one_of

BUILT_IN = (*BASELINES, control.NAME)


def built_in_agents(suite: str | Suite) -> list[str]:
    """The names that `evaluate` takes for this suite."""
    suite = find_suite(suite)
    riddle = isinstance(suite, RiddleSuite)
    kind = "riddle" if isinstance(suite, RiddleSuite) else kind_of(suite.make_env().distribution)
    names = [name for name, baseline in BASELINES.items() if kind in baseline.kinds]
    return names + [control.NAME] * (not riddle and suite.name in control.step_sizes())


def name_of(agent: Any) -> str:
    """The default name in tables."""
    if isinstance(agent, str):
        return agent
    names = (getattr(agent, attribute, None) for attribute in ("name", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(agent).__name__)


def contender(agent: Any, suite: Suite, seed: int) -> Any:
    """What plays: a factory, an object with `adapt_batch`, or a `Strategy`."""
    if isinstance(agent, str | Baseline):
        return _built_in(agent, suite, seed)
    name, built = name_of(agent), not isinstance(agent, type)
    if built and hasattr(agent, "adapt_batch"):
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


def _built_in(agent: str | Baseline, suite: Suite, seed: int) -> Any:
    name = name_of(agent)
    if name in shipped_agents():
        raise ValueError(f"{name} is a trained agent; pass load({name!r})")
    if name == control.NAME and isinstance(suite, AdaptationSuite):
        if suite.name not in control.step_sizes():
            raise ValueError(
                f"{name} has no tuned step size for {suite.name}; evaluate MAML(env,"
                " inner_step_size=...) without learn(), and choose the size on the validation split"
            )
        return control.untrained(suite, seed, control.step_sizes()[suite.name])
    if one_of("agent", name, BUILT_IN) not in (fitting := built_in_agents(suite)):
        raise ValueError(f"{name} does not play {suite.name}; these do: {', '.join(fitting)}")
    baseline = BASELINES[agent] if isinstance(agent, str) else agent
    return baseline.strategy(suite.rules) if isinstance(suite, RiddleSuite) else baseline


def _team(team: Any, name: str, suite: Suite) -> Any:
    if not isinstance(suite, RiddleSuite):
        raise ValueError(f"{name} is a team, and plays riddle suites, not {suite.name}")
    return team
