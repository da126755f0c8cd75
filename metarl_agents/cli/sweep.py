"""`metarl sweep`."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from metarl_agents.cli.flags import Maybe, Pairs, read_pairs, read_values
from metarl_agents.cli.request import Options, read_request
from metarl_agents.cli.stopping import stoppable
from metarl_agents.executors import connect
from metarl_agents.runs.settings import LENGTHS
from metarl_agents.runs.sweep import plan_sweep, run_sweep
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


def sweep(arguments: list[str]) -> int:
    request = read_request("sweep", SweepOptions, arguments, hidden=["seed"])
    options: SweepOptions = request.options
    out = expanded(options.out or Path("runs", f"{request.algorithm.name}-sweep"))
    grid = read_pairs("--grid", options.grid, read_values)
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
        request.settings | request.modules,
        request.lanes,
    )
    if grid.keys() & LENGTHS:
        request = replace(request, limits=(None, None))
    plan = [(run, replace(job, record=request.recorded(job.record))) for run, job in plan]
    cluster = nullcontext() if options.scheduler is None else connect(options.scheduler)
    with stoppable(resumes=True), cluster as executor:
        result = run_sweep(out, plan, options.workers, executor, True, options.resume)
    print(result)
    return 1 if result.failed else 0
