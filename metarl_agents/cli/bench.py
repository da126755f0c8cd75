"""`metarl bench`."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

import tyro

from metarl_agents.benchmark import Record, evaluate, render, save_results
from metarl_agents.benchmark.failures import cause_of
from metarl_agents.benchmark.suites import Split
from metarl_agents.cli.entries import entries_for, resolve_entries, resolve_suites
from metarl_agents.cli.flags import Maybe
from metarl_agents.cli.outputs import prepare_output
from metarl_agents.report.cells import printable
from metarl_agents.report.formats import Format, check_one_column
from metarl_agents.results.storage import stored_results
from metarl_envs.checks import one_of, whole


def bench(
    suite: Annotated[str, tyro.conf.arg(metavar="SUITE")],
    agents: Annotated[
        tuple[str, ...], tyro.conf.arg(metavar="[AGENT ...]", help_behavior_hint="")
    ] = (),
    /,
    *,
    baselines: tyro.conf.FlagCreatePairsOff[bool] = False,
    num_tasks: Maybe[int] = None,
    seed: int = 0,
    split: Split = "test",
    against: Maybe[str] = None,
    format: Format = "table",
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
    out: Maybe[Path] = None,
) -> int:
    """Score agents on a suite's held-out tasks.

    Args:
        suite: A name from `metarl list`, or your own as MODULE:NAME.
            Several: mdp-10-v0,mdp-25-v0 or 'bandit-k*'.
        agents: Each a built-in name, a run folder, a folder of runs,
            MODULE:FACTORY or FILE.py:FACTORY. LABEL=AGENT names it, and
            runs that share a label, as in 'maml=runs/maml-*', share a row.
            Without any, every built-in that fits.
        baselines: Also score every built-in that fits.
        num_tasks: Only the first so many tasks, for a quick look.
        seed: Seeds the noise and the agents, never the tasks.
        split: Tune on validation; report test.
        against: The agent that the others are compared with. By default the best.
        format: What to print.
        json: The same as --format json.
        out: Also save the results in this .json file, for `metarl report`.
    """
    if json and format not in ("table", "json"):
        raise ValueError(f"--json and --format {format} ask for different output; give one")
    format = "json" if json else format
    results: list[Record] = []
    with redirect_stdout(sys.stderr):  # an agent's prints must not end up in the JSON
        suites, named = resolve_suites(suite), resolve_entries(agents)
        jobs = [(s, entry) for s in suites for entry in entries_for(s, named, baselines)]
        whole("--seed", seed, 0)
        if num_tasks is not None:
            for each in suites:
                whole(f"--num-tasks for {each.name}", num_tasks, 1, each.num_tasks)
        if against is not None:
            one_of("agent to compare against", against, dict.fromkeys(e.name for _, e in jobs))
        if format == "csv":
            check_one_column(each.protocol for each in suites)
        if out is not None:
            stored_results(out := prepare_output(out, ".json"))
        score = partial(evaluate, num_tasks=num_tasks, seed=seed, split=split)
        try:
            for each, (name, agent) in jobs:
                with _carrying_on(each.name), _progress(f"{each.name} {name}") as progress:
                    results.append(score(agent, each, name=name, callback=progress))
        finally:  # also on Ctrl-C
            if out is not None and results:
                save_results(out, results)
    if results:
        scored = against in {result.agent for result in results}
        print(render(results, format, against if scored else None), end="")
    elif format == "json":
        print("[]")
    return 0 if len(results) == len(jobs) else 1


@contextmanager
def _carrying_on(suite: str) -> Iterator[None]:
    """Report one agent's failure in a line, so that the others' results are kept."""
    try:
        yield
    except Exception as error:
        if os.environ.get("METARL_TRACEBACK"):
            traceback.print_exc()
        cause = error if isinstance(error, TypeError | ValueError) else cause_of(error)
        print(printable(f"metarl: error: {suite}: {cause}"), file=sys.stderr)


@contextmanager
def _progress(label: str) -> Iterator[Callable[[float], None] | None]:
    """A bar on a terminal; elsewhere a line when the agent is done."""
    if not sys.stderr.isatty():
        yield None
        print(f"scored {printable(label)}", file=sys.stderr)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(label), total=1.0)
        yield lambda share: bar.update(task, completed=share)
