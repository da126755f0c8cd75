"""Seeds × settings, each trained into its own run folder."""

import itertools
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cloudpickle

from metarl_agents.registry import ALGORITHMS
from metarl_agents.runs.environments import make_env, plan_run
from metarl_agents.runs.folder import (
    CONFIG,
    Snapshot,
    check_same_run,
    check_unused,
    claim,
    locked,
    read_run,
)
from metarl_agents.runs.outcomes import Outcome, Sweep, spell
from metarl_agents.runs.record import json_bytes
from metarl_agents.runs.workers import Job, run_locally, run_on
from metarl_envs.checks import one_of, whole
from metarl_envs.files import (
    StrPath,
    atomic_write,
    blaming,
    check_format,
    expanded,
    library_versions,
    read_json,
)

MANIFEST = "sweep.json"
FORMAT = "metarl-sweep"
FORMAT_VERSION = 1
MAX_RUNS = 10_000

_ENV = "env."

Plan = list[tuple[Outcome, Job]]


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of values, got {values!r}")
    # tolist: NumPy's numbers and arrays as Python's own
    listed = [
        value.tolist() if hasattr(value, "tolist") else value
        for value in itertools.islice(values, MAX_RUNS + 1)
    ]
    if not listed:
        raise ValueError(f"{name} needs at least one value")
    if len(set(map(spell, listed))) < len(listed):
        raise ValueError(f"{name} lists a value twice: {listed}")
    return listed


def _folder_name(varied: Mapping[str, Any]) -> str:
    """Distinct for distinct values, legal on every system, and never more than one level."""

    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return "x".join(map(spell, value))
        return quote(spell(value), safe="")

    return ",".join(f"{key}={text(value)}" for key, value in sorted(varied.items()))


def plan_sweep(
    algorithm: str,
    out: Path,
    seeds: Iterable[int],
    grid: Mapping[str, Sequence[Any]],
    env: str | Callable[..., Any] | None,
    env_args: Mapping[str, Any],
    preset: str,
    settings: Mapping[str, Any],
) -> Plan:
    """Every run of the sweep. A bad name or value is refused here, before anything is written."""
    one_of("algorithm", algorithm, ALGORITHMS)
    if "seed" in grid or "seed" in settings:
        raise ValueError("a sweep takes seeds, not seed")
    if not isinstance(grid, Mapping) or not all(isinstance(key, str) for key in grid):
        raise TypeError(f"grid must map names to lists of values, got {grid!r:.60}")
    if "env" in grid:
        raise ValueError("a sweep has one env; vary its arguments as env.NAME, or sweep each env")
    seeds = _values("seeds", seeds)
    axes = {key: _values(key, values) for key, values in grid.items()}
    if len(seeds) * math.prod(map(len, axes.values())) > MAX_RUNS:
        raise ValueError(f"the seeds and settings make more than the limit of {MAX_RUNS:,} runs")
    plan = []
    for values in itertools.product(*axes.values()):
        varied = dict(zip(axes, values, strict=True))
        arguments = {k.removeprefix(_ENV): v for k, v in varied.items() if k.startswith(_ENV)}
        changed = {k: v for k, v in varied.items() if not k.startswith(_ENV)}
        base = changed.pop("preset", preset)
        source = ALGORITHMS[algorithm].default_env if env is None else env
        arguments = {**env_args, **arguments}
        with closing(make_env(source, arguments)) as made:
            pickled = cloudpickle.dumps(made)
            for seed in seeds:
                chosen = {**settings, **changed, "seed": seed}
                record = plan_run(algorithm, made, base, chosen, arguments)
                folder = out / _folder_name(varied) / f"seed-{seed}"
                plan.append((Outcome(varied, seed, folder), Job(record, pickled)))
    return plan


def _check_sweep_folder(out: Path) -> None:
    if (out / MANIFEST).is_file():
        manifest = read_json(out / MANIFEST)
        with blaming(out / MANIFEST):
            check_format(manifest, FORMAT, FORMAT_VERSION)
    else:
        check_unused(out, MANIFEST, "sweep")


def _check_same_settings(plan: Plan) -> None:
    """The seeds in a folder are read as runs of one method, so they may differ in nothing else."""
    for folder, job in {planned.folder.parent: job for planned, job in plan}.items():
        for file in sorted(folder.glob(f"seed-*/{CONFIG}")):
            check_same_run(file.parent, job.record, ignoring="seed")


def _write_manifest(out: Path, plan: Plan, outcomes: Mapping[Path, Outcome]) -> None:
    runs = [
        {
            **asdict(outcomes[planned.folder]),
            "folder": planned.folder.relative_to(out).as_posix(),
            "algorithm": job.record.algorithm,
            "env": job.record.env.id,
        }
        for planned, job in plan
    ]
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "versions": library_versions()}
    atomic_write(out / MANIFEST, json_bytes({**head, "runs": runs}))


def _is_done(stored: Snapshot, job: Job) -> bool:
    wanted, held = job.record, stored.record
    same_length = held.config().iterations == wanted.config().iterations
    return stored.summary is not None and same_length and held.stop_at == wanted.stop_at


def run_sweep(
    out: Path, plan: Plan, workers: int | None, executor: Executor | None, progress: bool
) -> Sweep:
    """Train the runs of `plan` that `out` does not hold finished."""
    if workers is not None:
        whole("workers", workers, 1, 1024)
        if executor is not None:
            raise ValueError("workers counts local processes; a cluster or executor has its own")
    if not isinstance(executor, Executor | None):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as a Dask client's "
            f"get_executor(), got {executor!r}"
        )
    jobs = {planned.folder: job for planned, job in plan}
    outcomes = {planned.folder: planned for planned, _ in plan}
    ended = itertools.count(1)

    def settle(folder: Path, result: Snapshot | BaseException, how: str = "done") -> None:
        if isinstance(result, Snapshot):
            outcomes[folder] = replace(outcomes[folder], scores=result.summary)
        else:
            error = " ".join(f"{type(result).__name__}: {result}".split())
            outcomes[folder], how = replace(outcomes[folder], error=error), "failed"
        if progress:
            print(f"[{next(ended)}/{len(plan)}] {how}: {folder}", file=sys.stderr, flush=True)

    _check_sweep_folder(out)
    with locked(out):
        _check_same_settings(plan)
        _write_manifest(out, plan, outcomes)
        calls: dict[Path, Callable[[], Any]] = {}
        for folder, job in jobs.items():
            try:
                with claim(folder, job.record) as held:
                    stored = held.stored
            except (OSError, ValueError) as error:
                settle(folder, error)
                continue
            if stored is not None and _is_done(stored, job):
                settle(folder, stored, "already done")
            elif executor is None:
                calls[folder] = partial(job.train_in, folder.absolute())
            else:
                calls[folder] = partial(job.train_from, stored, str(folder))
        completions = run_locally(calls, workers) if executor is None else run_on(executor, calls)
        with closing(completions):
            for folder, future in completions:
                try:
                    if future.cancelled():
                        raise CancelledError("the executor gave the job up; is it still running?")
                    if (snapshot := future.result()) is not None:
                        with claim(folder, jobs[folder].record) as held:
                            held.write(snapshot)
                    settle(folder, read_run(folder))
                except (Exception, SystemExit) as error:  # whatever a job does, the others go on
                    settle(folder, error)
        _write_manifest(out, plan, outcomes)
    return Sweep(list(outcomes.values()))


def sweep(
    algorithm: str,
    out: StrPath,
    *,
    seeds: Iterable[int] = range(5),
    grid: Mapping[str, Sequence[Any]] | None = None,
    env: str | Callable[..., Any] | None = None,
    env_args: Mapping[str, Any] | None = None,
    preset: str = "default",
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    **settings: Any,
) -> Sweep:
    """Train every seed with every combination of `grid`. Called again, it does what is unfinished.

    Args:
        algorithm: "maml", "rial" or "dial".
        out: The folder that gets a run folder for each combination and seed.
        seeds: The training seeds.
        grid: Values to try for each setting, for "preset", or for an env argument ("env.horizon").
        env: An id, or a function that makes the env; by default the algorithm's usual one.
        env_args: Keyword arguments for the env.
        preset: "default" or "reference".
        workers: The number of local processes; by default one a core.
        executor: Runs the jobs instead. Its workers need not share a disk with this process.
        progress: Print a line to standard error as each run ends.
        settings: Settings shared by all runs.
    """
    folder = expanded(out)
    plan = plan_sweep(algorithm, folder, seeds, grid or {}, env, env_args or {}, preset, settings)
    return run_sweep(folder, plan, workers, executor, progress)
