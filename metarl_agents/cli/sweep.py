"""`metarl sweep`."""

import logging
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from metarl_agents.cli.flags import Maybe, Pairs, read_pairs, read_values
from metarl_agents.cli.request import Options, read_request, resumable
from metarl_agents.runs.sweep import plan_sweep, run_sweep
from metarl_envs.extras import require_extra
from metarl_envs.files import expanded


@dataclass(frozen=True)
class SweepOptions(Options):
    """Train seeds x settings, a run folder each. The same command does what is unfinished."""

    seeds: tuple[int, ...] = (0, 1, 2, 3, 4)
    """The training seeds."""
    grid: Pairs = field(default_factory=list)
    """Values to try, such as inner_step_size=1,2,4 or env.horizon=5,10."""
    workers: Maybe[int] = None
    """Local processes; by default one a core."""
    scheduler: Maybe[str] = None
    """The address of a Dask scheduler, whose workers then run the jobs."""


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    distributed = require_extra("distributed", "dask")
    # On losing its scheduler the client logs tracebacks; the table reports the lost jobs.
    logging.getLogger("distributed.client").addFilter(lambda entry: entry.exc_info is None)
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            print(f"{address} has no workers yet; the jobs wait for some", file=sys.stderr)
        yield client.get_executor(pure=False)


def sweep(arguments: list[str]) -> int:
    request = read_request("sweep", SweepOptions, arguments, hidden=["seed"])
    options: SweepOptions = request.options
    out = expanded(options.out or Path("runs", f"{request.algorithm}-sweep"))
    grid = read_pairs("--grid", [item for group in options.grid for item in group], read_values)
    if "preset" in grid and options.config is not None:
        raise ValueError("--config holds the settings, so a preset in --grid would have no effect")
    plan = plan_sweep(
        request.algorithm,
        out,
        options.seeds,
        grid,
        request.env,
        request.env_args,
        options.preset,
        request.settings,
    )
    stop_at = None if "iterations" in grid else request.stop_at
    plan = [
        (run, replace(job, record=replace(job.record, command=request.command, stop_at=stop_at)))
        for run, job in plan
    ]
    cluster = nullcontext() if options.scheduler is None else _dask(options.scheduler)
    with resumable(), cluster as executor:
        result = run_sweep(out, plan, options.workers, executor, progress=True)
    print(result)
    return 1 if result.failed else 0
