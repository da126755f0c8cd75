"""Regenerate Tables 1 and 2 of RL² (Duan et al., 2016) as Markdown, ours beside the paper's.

python benchmarks/rl2_tables.py
"""

import math
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor

import tyro

from metarl_agents.baselines import baseline
from metarl_agents.benchmark import SUITES, Record, compare, evaluate
from metarl_agents.report.published import PUBLISHED, RL2
from metarl_envs.checks import one_of
from metarl_envs.exact.bandit import MAX_PULLS, bayes_optimal_value

PAPER_TASKS = 1000
PAPER_ROUNDING = 0.05
OURS = "bayes-index"
EXPERIMENTS = {"psrl, prior mean 0": baseline("psrl", prior_mean=0.0)}
"""Further MDP columns, each set beside the paper's figure for the name before the comma."""

Row = dict[str, Record]


def paper(suite: str) -> dict[str, float]:
    """The paper's means, under the names of our baselines where we have the method."""
    figures = (figure for figure in PUBLISHED.get(suite, ()) if figure.source == RL2)
    return {each.agent: each.mean for each in figures if each.agent and each.mean is not None}


def run(suite: str, num_tasks: int | None) -> tuple[Row, float]:
    """Every agent of one row, and the CPU seconds that took."""
    start = time.process_time()
    agents = {name: baseline(name) for name in (*paper(suite), OURS)}
    agents.update(EXPERIMENTS if "psrl" in agents else {})
    row: Row = {name: evaluate(agents[name], suite, num_tasks=num_tasks) for name in agents}
    print(f"{suite} done", file=sys.stderr)
    return row, time.process_time() - start


def half_width(result: Record) -> float:
    return (result.ci95[1] - result.ci95[0]) / 2


def beside(result: Record, published: float) -> str:
    """Ours, then the paper's; marked if apart by more than rounding and both 95% errors."""
    error = half_width(result) * math.sqrt(1 + result.num_tasks / PAPER_TASKS) + PAPER_ROUNDING
    mark = " ▲" if result.mean > published + error else " ▼" * (result.mean < published - error)
    return f"{number(result.mean)} ({published}){mark}"


def number(value: float) -> str:
    return f"{value:.2f}" if value < 100 else f"{value:.1f}"


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def comparison(title: str, rows: dict[str, Row], names: Sequence[str]) -> None:
    cells = (
        [suite, *(beside(row[name], paper(suite)[name.split(",")[0]]) for name in names)]
        for suite, row in rows.items()
    )
    table(title, ["suite", *names], cells)


def margins(suite: str, row: Row) -> list[str]:
    """`bayes-index` against our best other baseline, the best published figure and the optima."""
    ours = row[OURS]
    rival = max(paper(suite), key=lambda name: row[name].mean)
    lead = compare(ours, row[rival])
    best = max(PUBLISHED[suite], key=lambda figure: figure.mean or 0.0)
    arms, pulls = SUITES[suite].env_args.get("num_arms"), SUITES[suite].episodes
    solvable = arms is not None and pulls <= MAX_PULLS
    return [
        suite,
        f"{number(ours.mean)} ± {half_width(ours):.2f}",
        f"{lead.mean:+.2f} ± {lead.half_width:.2f} ({rival})",
        f"{best.mean} ({best.method})",
        f"{bayes_optimal_value(arms, pulls):.4f}" if solvable else "",
        number(ours.optimal),
    ]


def main(workers: int = 2, num_tasks: int | None = None, suites: tuple[str, ...] = ()) -> None:
    """Print the tables.

    Args:
        workers: Processes; each takes one suite at a time.
        num_tasks: Use only the first so many tasks of each suite, for a quick look.
        suites: Only these rows.
    """
    known = [name for name in SUITES if paper(name)]
    names = [one_of("suite of the paper", name, known) for name in suites or known]
    with ProcessPoolExecutor(workers) as pool:
        done = list(pool.map(run, names, [num_tasks] * len(names)))
    rows = {name: row for name, (row, _) in zip(names, done, strict=True)}
    mdps = {name: row for name, row in rows.items() if "psrl" in row}
    bandits = {name: row for name, row in rows.items() if name not in mdps}

    for title, part in (("Bandits", bandits), ("MDPs", mdps)):
        if part:
            comparison(title, part, [name for name in next(iter(part.values())) if name != OURS])
    header = ["suite", OURS, "lead over our next best", "best published", "Bayes-optimal", "oracle"]
    table(OURS, header, (margins(suite, row) for suite, row in rows.items()))
    if mdps:
        widest = max(half_width(each) / each.mean for row in mdps.values() for each in row.values())
        print(f"Widest 95% interval on the MDPs: ±{widest:.2%}.")
    print(f"{sum(seconds for _, seconds in done):.0f} CPU seconds.")


if __name__ == "__main__":
    tyro.cli(main)
