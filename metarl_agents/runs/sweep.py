"""Seeds × settings, each trained into its own run folder."""

import itertools
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from metarl_agents.executors import LocalWorkers, map_jobs, pack
from metarl_agents.identity import first_few, in_play, rehashed
from metarl_agents.importing import imported_id
from metarl_agents.registry import Algorithm, find_algorithm
from metarl_agents.rl.envs import EnvSource
from metarl_agents.rl.registration import Registration
from metarl_agents.runs.description import describe_env, describe_run, env_layers
from metarl_agents.runs.environments import default_env, source_of
from metarl_agents.runs.folder import check_unused, claim, locked, read_run
from metarl_agents.runs.grid import as_json, combinations, folder_names, seed_configs, values_of
from metarl_agents.runs.jobs import Job, call_packed
from metarl_agents.runs.modules import made
from metarl_agents.runs.outcomes import Outcome, Sweep
from metarl_agents.runs.record import json_bytes
from metarl_agents.runs.settings import LENGTHS, read_keywords, setting_names, settings_of
from metarl_agents.runs.snapshot import Snapshot, check_reusable
from metarl_envs.checks import whole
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

_ENV = "env."

Plan = list[tuple[Outcome, Job]]


def plan_sweep(
    algorithm: Algorithm,
    out: Path,
    seeds: Iterable[int],
    grid: Mapping[str, Sequence[Any]],
    env: Any,
    env_args: Mapping[str, Any],
    preset: str,
    settings: Mapping[str, Any],
    lanes: int | None = None,
) -> Plan:
    """Every run of the sweep. A bad name or value is refused here, before anything is written."""
    seeds = values_of("seeds", seeds)
    combined = combinations(grid, len(seeds))
    if "seed" in grid or "seed" in settings:
        raise ValueError("a sweep takes seeds, not seed")
    if "env" in grid:
        raise ValueError("a sweep has one env; vary its arguments as env.NAME, or sweep each env")
    env = default_env(algorithm) if env is None else env
    env = imported_id(env) if isinstance(env, str) else env
    plan = []
    for varied, name in zip(combined, folder_names(out, combined), strict=True):
        arguments = {k.removeprefix(_ENV): v for k, v in varied.items() if k.startswith(_ENV)}
        arguments = {**env_args, **arguments}
        changed = {k: v for k, v in varied.items() if not k.startswith(_ENV)}
        shared = {
            k: v for k, v in settings.items() if not (k in LENGTHS and changed.keys() & LENGTHS)
        }
        source, record = source_of(env, arguments, lanes), None
        for seed in seeds:
            keywords = {"preset": preset, **shared, **changed, "seed": seed}
            _, config, modules, limit = read_keywords(algorithm, source, keywords)
            record = record or describe_run(algorithm, source, config, made(modules, 0))
            record = replace(record, settings=settings_of(config), stop_at_env_steps=limit)
            job = Job(
                algorithm, record, source.make or source, Registration.of(source.env), modules
            )
            plan.append((Outcome(varied, seed, out / name / f"seed-{seed}"), job))
        if source.make is not None:
            source.close()
            source.env.close()
    return plan


def _check_sweep_folder(out: Path) -> None:
    if (out / MANIFEST).is_file():
        manifest = read_json(out / MANIFEST)
        with blaming(out / MANIFEST):
            check_format(manifest, FORMAT, FORMAT_VERSION)
    else:
        check_unused(out, MANIFEST, "sweep")


def _check_same_method(plan: Plan, resume: bool) -> None:
    """The seeds in a folder are read as runs of one method, so they may differ in nothing else."""
    for folder, job in {planned.folder.parent: job for planned, job in plan}.items():
        for run in (file.parent for file in seed_configs(folder)):
            try:
                stored = read_run(run).record
            except (OSError, ValueError):  # if it is one of this sweep's, it is reported there
                continue
            seed = {"seed": stored.settings["seed"]}
            now = replace(job.record, settings=job.record.settings | seed)
            check_reusable(stored, now, job.algorithm, run, resume)


def _write_manifest(out: Path, plan: Plan, outcomes: Mapping[Path, Outcome]) -> None:
    runs = [
        {
            **vars(outcomes[planned.folder]),
            "varied": as_json(planned.varied),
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
    asked = [([r.settings.get(key) for key in LENGTHS], r.limits) for r in (wanted, held)]
    same = asked[0] == asked[1] and not held.doubts(wanted, job.algorithm)
    return same and stored.summary is not None


def _packed(job: Job, elsewhere: bool) -> bytes | None:
    """The job for a worker; None if it cannot leave this process, but can be run in it."""
    try:
        packed = pack(job, by_value=elsewhere)
        if isinstance(job.env, EnvSource):
            copy = pickle.loads(packed).env.env
            changes = job.record.env.changes(describe_env(copy), doubts=False)
            with in_play(env_layers(job.env.env)):
                changes += filter(None, [job.env.reference().fault([copy])])
            if changes:
                raise ValueError(f"a copy is another env: {first_few(changes)}")
        return packed
    except Exception as error:
        if elsewhere:
            raise TypeError(
                f"the env or the algorithm cannot be sent to a worker ({error}); "
                "give a function that makes the env"
            ) from error
        return None


def run_sweep(
    out: Path,
    plan: Plan,
    workers: int | None,
    executor: Executor | None,
    progress: bool,
    resume: bool,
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
    elsewhere = not isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor | None)
    kinds = {folder.parent: job for folder, job in jobs.items()}  # they differ by seed alone
    packed = {kind: _packed(job, elsewhere) for kind, job in kinds.items()}
    for job in kinds.values():
        if job.algorithm.built_in:
            job.check(elsewhere)
    with locked(out):
        _check_same_method(plan, resume)
        _write_manifest(out, plan, outcomes)
        calls: dict[Path, Callable[[], Any]] = {}
        here: dict[Path, Callable[[], Any]] = {}
        for folder, job in jobs.items():
            try:
                with claim(folder) as held:
                    stored = held.stored
            except (OSError, ValueError) as error:
                settle(folder, error)
                continue
            if stored is not None:  # here, since a worker may not have the user's files
                job = job.recording(sources=rehashed(stored.record.sources, job.record.sources))
            if stored is not None and _is_done(stored, job):
                settle(folder, stored, "already done")
            elif (data := packed[folder.parent]) is None:
                here[folder] = partial(job.train_in, folder)
            elif executor is None:
                calls[folder] = partial(
                    call_packed, data, job.record, "train_in", folder.absolute()
                )
            else:
                arguments = "train_from", stored, str(folder)
                calls[folder] = partial(call_packed, data, job.record, *arguments)
        pool = LocalWorkers(workers) if executor is None else nullcontext(executor)
        with pool as runner, closing(map_jobs(calls, runner, here)) as completions:
            for folder, future in completions:
                try:
                    if future.cancelled():
                        raise CancelledError("the executor gave the job up; is it still running?")
                    if (snapshot := future.result()) is not None:
                        with claim(folder) as held:
                            held.write(snapshot)
                    settle(folder, read_run(folder))
                except (Exception, SystemExit) as error:  # whatever a job does, the others go on
                    settle(folder, error)
        _write_manifest(out, plan, outcomes)
    return Sweep(list(outcomes.values()))


def sweep(
    algorithm: str | type,
    out: StrPath,
    *,
    seeds: Iterable[int] = range(5),
    grid: Mapping[str, Sequence[Any]] | None = None,
    env: Any = None,
    env_args: Mapping[str, Any] | None = None,
    preset: str = "default",
    lanes: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
    resume: bool = False,
    **settings: Any,
) -> Sweep:
    """Train every seed with every combination of `grid`. Called again, it does what is unfinished.

    Args:
        algorithm: A name such as "maml", or a class of your own.
        out: The folder that gets a run folder for each combination and seed.
        seeds: The training seeds.
        grid: Values to try for each setting, for "preset", or for an env argument ("env.horizon").
        env: An id, a function that makes the env, or the env; by default the algorithm's usual one.
        env_args: Keyword arguments for the env.
        preset: Such as "default" or "reference".
        lanes: The most envs that a run plays at once.
        workers: The number of local processes; by default one a core.
        executor: Runs the jobs instead. Its workers need not share a disk with this process.
        progress: Print a line to standard error as each run ends.
        resume: Go on with the stored runs although their settings, env or code may differ.
        settings: Settings, such as `env_steps`, and modules shared by all runs.
    """
    folder, found = expanded(out), find_algorithm(algorithm)
    if lanes is not None and "lanes" in setting_names(found.config):  # the user's Config has it too
        settings["lanes"], lanes = lanes, None
    plan = plan_sweep(
        found, folder, seeds, grid or {}, env, env_args or {}, preset, settings, lanes
    )
    return run_sweep(folder, plan, workers, executor, progress, resume)
