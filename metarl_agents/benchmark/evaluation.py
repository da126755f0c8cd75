"""`evaluate`: any kind of agent, on any kind of suite."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, get_args

import numpy as np

from metarl_agents.benchmark.adaptation import adapt_and_score
from metarl_agents.benchmark.contenders import contender, is_learner, name_of
from metarl_agents.benchmark.sitting import Sitting
from metarl_agents.benchmark.suites import (
    AdaptationSuite,
    RiddleSuite,
    Suite,
    find_suite,
)
from metarl_agents.benchmark.teams import score_team
from metarl_agents.benchmark.trials import play
from metarl_agents.benchmark.yardsticks import yardsticks
from metarl_agents.results import statistics
from metarl_agents.results.records import Result, Split
from metarl_agents.results.statistics import Estimate, Floats
from metarl_envs import exact
from metarl_envs.checks import one_of, whole
from metarl_envs.files import library_versions


def evaluate(
    agent: Any,
    suite: str | Suite,
    *,
    num_tasks: int | None = None,
    seed: int = 0,
    split: Split = "test",
    name: str | None = None,
    callback: Callable[[float], object] | None = None,
) -> Result:
    """Score an agent on a suite's held-out tasks.

    Args:
        agent: A built-in name; a class or function that builds an agent from `(spec, rng)`;
            a trained `MAML`, `RIAL` or `DIAL`; or a riddle `Strategy`.
        suite: A name from `SUITES`, or a suite of your own.
        num_tasks: Use only the first so many tasks (in the riddle, sampled games).
        seed: Seeds the envs' noise and the agent's `rng`. The tasks never depend on it.
        split: "validation" gives other tasks of the same kind, to tune on.
        name: The agent's name in tables. Results of one name are runs of one method.
        callback: Is called from time to time with the share of the tasks done.

    Raises:
        AgentError: The agent raised an exception, chose an illegal action or overran its budget.
    """
    suite = find_suite(suite)
    one_of("split", split, get_args(Split))
    seed = whole("seed", seed, 0)
    count = suite.num_tasks
    if num_tasks is not None:
        count = whole(f"num_tasks for {suite.name}", num_tasks, 1, count)
    name = name_of(agent) if name is None else name
    if not isinstance(name, str) or not name.strip():
        raise TypeError(f"name must be some text, got {name!r}")
    player = contender(agent, name, suite, seed)
    if isinstance(suite, RiddleSuite):
        figures = _riddle(score_team(player, name, suite.rules, count, seed), suite)
    else:
        marks = yardsticks(suite, split, count)
        sitting = Sitting(name, suite, marks.tasks, seed, callback or (lambda share: None))
        if isinstance(suite, AdaptationSuite):
            curves = _after_each_update(player, sitting, suite)
            returns = curves[:, 1:2]
        else:
            curves = returns = play(player, sitting, suite.episodes)
        episodes = returns.shape[1]
        figures = _figures(returns, curves, episodes * marks.optimal, episodes * marks.random)
        figures.update(exact=None, tasks_checksum=marks.checksum)
    training_seed = getattr(getattr(agent, "config", None), "seed", None)
    return Result(
        agent=name,
        suite=suite.name,
        kind=suite.protocol,
        measure={"trial": "total reward", "adaptation": "after 1 update"}.get(
            suite.protocol, "team reward"
        ),
        settings={"algorithm": name_of(agent), **getattr(agent, "settings", {})},
        suite_size=suite.num_tasks,
        description=suite.description,
        env_id=suite.env_id,
        split=split,
        seed=seed,
        training_seed=training_seed if isinstance(training_seed, int) else None,
        versions=library_versions(),
        **figures,
    )


def _after_each_update(player: Any, sitting: Sitting, suite: AdaptationSuite) -> Floats:
    if is_learner(player):
        return adapt_and_score(player, sitting, suite.updates)
    # An agent that learns as it acts is scored on the very next episode after each round.
    episodes = suite.updates * suite.episodes + 1
    return play(player, sitting, episodes, range(0, episodes, suite.episodes))[:, :: suite.episodes]


def _figures(returns: Floats, curves: Floats, optimal: Floats, random: Floats) -> dict[str, Any]:
    totals = returns.sum(axis=1)
    score = statistics.ratio_of(totals - random, optimal - random)
    return {
        **_estimates(statistics.mean_of(totals), score, statistics.mean_of(optimal - totals)),
        "optimal": float(optimal.mean()),
        "random": float(random.mean()),
        "curve": curves.mean(axis=0),
        "curve_half_widths": statistics.half_widths(curves),
        "totals": totals,
        "returns": returns,
    }


def _estimates(mean: Estimate, score: Estimate, regret: Estimate) -> dict[str, Any]:
    names = ("mean", "ci95", "score", "score_ci95", "regret", "regret_ci95")
    return dict(zip(names, (*mean, *score, *regret), strict=True))


def _riddle(value: Fraction | Floats, suite: RiddleSuite) -> dict[str, Any]:
    oracle = exact.oracle_value(suite.rules)
    returns = np.array(value, np.float64).reshape(-1, 1)
    optimal = np.full(len(returns), float(oracle))
    figures = _figures(returns, returns[:, :0], optimal, np.zeros(len(returns)))
    figures.update(exact=None, tasks_checksum="", optimal=float(oracle))
    if isinstance(value, Fraction):
        points = (figures[key] for key in ("mean", "score", "regret"))
        figures.update(_estimates(*(statistics.around(x, 0.0) for x in points)), exact=value)
    return figures
