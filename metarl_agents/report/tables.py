"""Results gathered into tables: one for each set of tasks, with a row for each agent's name."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from metarl_agents.report.published import PUBLISHED, Figure
from metarl_agents.results.records import Record, as_list, compare, over_seeds
from metarl_agents.results.statistics import Estimate, Floats
from metarl_envs.checks import one_of


@dataclass(frozen=True)
class Row:
    """One agent, or several training runs of one method."""

    name: str
    runs: int
    mean: Estimate
    score: Estimate
    regret: Estimate
    interquartile_mean: Estimate | None
    """Only for several runs."""
    difference: Estimate | None
    """This agent minus the table's reference, paired."""
    exact: Fraction | None
    curve: Floats
    curve_half_widths: Floats | None
    published: Figure | None


@dataclass(frozen=True)
class Table:
    first: Record
    """Stands for what all its results share: the suite, the tasks and the yardsticks."""
    rows: list[Row]
    """Best first."""
    reference: str | None
    others: list[Figure]
    """Published figures for methods that have no row, best first."""

    def value(self, figure: Figure) -> float:
        """A published figure as a mean."""
        return self.first.optimal * (figure.score or 0.0) if figure.mean is None else figure.mean


def tables(results: Record | Iterable[Record], against: str | None = None) -> list[Table]:
    """`against` names the agent that the others are compared with; by default the best."""
    records = as_list(results)
    if against is not None:
        one_of("agent to compare against", against, dict.fromkeys(r.agent for r in records))
    grouped: dict[object, dict[str, list[Record]]] = {}
    for record in records:
        grouped.setdefault(record.task_set, {}).setdefault(record.agent, []).append(record)
    return [_table(agents, against) for agents in grouped.values()]


def _table(agents: dict[str, list[Record]], against: str | None) -> Table:
    names = sorted(agents, key=lambda name: -np.mean([run.mean for run in agents[name]]))
    first = agents[names[0]][0]
    rivals = [name for name in names if name != "oracle"]
    reference = against if against in agents else rivals[0] if len(rivals) > 1 else None
    figures = PUBLISHED.get(first.suite, ())
    rows = [
        _row(
            agents[name],
            None if reference in (None, name) else compare(agents[name], agents[str(reference)]),
            next((figure for figure in figures if figure.agent == name), None),
        )
        for name in names
    ]
    others = [figure for figure in figures if figure.agent not in agents]
    others.sort(key=lambda figure: -(figure.mean or figure.score or 0.0))
    return Table(first, rows, reference if len(rows) > 1 else None, others)


def _row(runs: list[Record], difference: Estimate | None, published: Figure | None) -> Row:
    run, several = runs[0], len(runs) > 1
    if several:
        mean, interquartile_mean = over_seeds(runs)
        span = run.optimal - run.random
        score = _line(mean, run.random, 1 / span if span > 0 else np.nan)
        regret = _line(mean, run.optimal, -1.0)
    else:
        mean, interquartile_mean = Estimate(run.mean, run.ci95), None
        score, regret = Estimate(run.score, run.score_ci95), Estimate(run.regret, run.regret_ci95)
    return Row(
        name=run.agent,
        runs=len(runs),
        mean=mean,
        score=score,
        regret=regret,
        interquartile_mean=interquartile_mean,
        difference=difference,
        exact=None if several else run.exact,
        curve=np.mean([each.curve for each in runs], axis=0),
        curve_half_widths=None if several else run.curve_half_widths,
        published=published,
    )


def _line(estimate: Estimate, zero: float, slope: float) -> Estimate:
    low, high = sorted((end - zero) * slope for end in estimate.ci95)
    return Estimate((estimate.mean - zero) * slope, (low, high))
