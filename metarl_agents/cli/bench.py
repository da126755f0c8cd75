"""`metarl bench`."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated

import loky
import tyro

from metarl_agents.benchmark import render
from metarl_agents.benchmark.evaluation import request_for
from metarl_agents.benchmark.progress import watch_files
from metarl_agents.benchmark.workers import Workers
from metarl_agents.cli.entries import OwnCode, entries_for, resolve_entries
from metarl_agents.cli.flags import Maybe, Pairs, read_pairs, read_value
from metarl_agents.cli.named_suites import EnvFlags, resolve_suites
from metarl_agents.cli.outputs import prepare_folder, prepare_output
from metarl_agents.cli.scoring import Scoring
from metarl_agents.cli.stopping import stoppable
from metarl_agents.executors import connect
from metarl_agents.importing import import_object
from metarl_agents.report.formats import Format, check_one_column
from metarl_agents.results.records import Split
from metarl_agents.results.storage import stored_results
from metarl_envs.checks import one_of, whole

_MOST_DEFAULT_WORKERS = 4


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
    record: Maybe[Path] = None,
    workers: Maybe[int] = None,
    scheduler: Maybe[str] = None,
    episodes: Maybe[int] = None,
    adapt: tyro.conf.FlagCreatePairsOff[bool] = False,
    metric: Maybe[str] = None,
    env_args: Pairs = [],  # noqa: B006  (tyro appends to a copy)
    algorithm: Maybe[str] = None,
    modules: Pairs = [],  # noqa: B006
) -> int:
    """Score agents on a suite's held-out tasks.

    Args:
        suite: A name from `metarl list`; your own suite as MODULE:NAME;
            or an env or game, by id, FILE.py:ID or FILE.py:FUNCTION.
            Several: mdp-10-v0,mdp-25-v0 or 'bandit-k*'.
        agents: Each a built-in name, a run folder, a folder of runs,
            MODULE:FACTORY or FILE.py:FACTORY. LABEL=AGENT names it, and
            seeds that share a label, as in 'maml=runs/maml-*', share a row.
            `scrambled` adds each team with its messages scrambled.
            Without any, every built-in that fits.
        baselines: Also score every built-in that fits.
        num_tasks: Only the first so many tasks, for a quick look.
        seed: Seeds the noise and the agents, never the held-out tasks.
        split: Tune on validation; report test; record histories on train.
        against: The agent that the others are compared with. By default the best.
        format: What to print.
        json: The same as --format json.
        out: Also add the results to this .json file, for `metarl report`.
            If it is interrupted, the same command resumes.
        record: Keep every step in this folder, in a .npz file for each result.
        workers: Local processes. By default up to 4 for our agents, and 1 for yours.
        scheduler: The address of a Dask scheduler, whose workers then play.
        episodes: For an env: the episodes on each task.
        adapt: For an env: score the return after adapting on those, not their total.
        metric: For an env: a key of info to score in place of the return.
        env_args: For an env: its keyword arguments.
        algorithm: The class, as FILE.py:CLASS, of runs of your own algorithm.
        modules: The networks of runs that had their own, as in policy=mine.py:Net.
    """
    if json and format not in ("table", "json"):
        raise ValueError(f"--json and --format {format} ask for different output; give one")
    format = "json" if json else format
    whole("--seed", seed, 0)
    if out is not None:
        watch_files()  # before the user's modules are imported, which may read some
    with redirect_stdout(sys.stderr):  # an agent's prints must not end up in the JSON
        flags = EnvFlags(episodes, adapt, metric, read_pairs("--env-args", env_args, read_value))
        suites = resolve_suites(suite, flags, num_tasks)
        code = OwnCode(algorithm, read_pairs("--modules", modules, import_object))
        named, lost = resolve_entries(agents, code)
        entries = [
            entries_for(chosen, named, baselines) if named or not lost else [] for chosen in suites
        ]
        requests = [request_for(s, num_tasks, seed, split, record is not None) for s in suites]
        if against is not None:
            names = dict.fromkeys(entry.name for group in entries for entry in group)
            one_of("agent to compare against", against, names)
        if format == "csv":
            check_one_column(chosen.kind for chosen in suites)
        if out is not None:
            stored_results(out := prepare_output(out, ".json"))
    scoring = Scoring(out, record and prepare_folder(record, "--record"))
    for complaint in lost:
        scoring.complain(complaint)
    count = min(loky.cpu_count(), _MOST_DEFAULT_WORKERS) if workers is None else workers
    try:
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))
            stack.enter_context(stoppable(resumes=out is not None))
            executor = None if scheduler is None else stack.enter_context(connect(scheduler))
            pool = stack.enter_context(Workers(count, executor, optional=workers is None))
            for work in zip(suites, entries, requests, strict=True):
                scoring.score(*work, pool)
            scoring.finish()
    finally:  # what was finished is printed, whatever came of the rest
        if results := scoring.results:
            scored = against in {result.agent for result in results}
            print(render(results, format, against if scored else None), end="")
        elif format == "json":
            print("[]")
    return int(scoring.failed)
