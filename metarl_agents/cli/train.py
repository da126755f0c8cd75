"""`metarl train`."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from metarl_agents.cli.request import Options, read_request
from metarl_agents.cli.stopping import stoppable
from metarl_agents.runs.environments import plan_run, source_of
from metarl_agents.runs.folder import CHECKPOINT_SECONDS, CONFIG, PICTURE
from metarl_agents.runs.record import first_of_format_1
from metarl_envs.files import expanded


@dataclass(frozen=True)
class TrainOptions(Options):
    """Train into a run folder. The same command resumes; more --iterations extend the run."""

    workers: int = 1
    """Processes that play the envs, unless they are a batch of our own. No result depends on it."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, under the run folder."""
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    """The time between checkpoints."""
    threads: int = 1
    """Torch threads. More than one pays only for large networks."""


def train(arguments: list[str]) -> None:
    request = read_request("train", TrainOptions, arguments)
    options: TrainOptions = request.options
    algorithm = request.algorithm
    out = options.out or Path("runs", algorithm.name)
    source = source_of(request.env, request.env_args, request.lanes, options.workers)
    with closing(source.env), closing(source), stoppable(resumes=True):
        given = request.settings, request.modules, request.env_args
        record = plan_run(algorithm, source.env, options.preset, *given)
        old = first_of_format_1([expanded(out) / CONFIG])
        record = request.recorded(replace(record, lanes=request.lanes), old)
        from metarl_agents.runs.loop import learn  # torch, once the input is known to be good
        from metarl_agents.runs.run import Run

        run = Run(algorithm, record, source, request.modules)
        learn(
            run,
            *record.limits,
            out=out,
            progress=True,
            tensorboard=options.tensorboard,
            checkpoint_seconds=options.checkpoint_seconds,
            threads=options.threads,
        )
    done, planned = run.iteration, run.config.iterations
    length = f"{done} iteration{'' if done == 1 else 's'}"
    if done < planned and run.finished:
        length += f" of at most {planned}: it met its goal"
    if request.env_steps is not None:
        length += f", {run.env_steps:,} env steps"
    print(f"{algorithm.title} on {record.env}, after {length}")
    scores = run.summary or {}
    width = max(map(len, scores), default=0)
    for name, value in scores.items():
        print(f"  {name:<{width}}  {'-' if value is None else format(value, '.6g')}")
    for plan in run.record.earlier_plans:
        print(
            f"Up to iteration {plan['until']}, its schedules were for {plan['iterations']} in all."
        )
    print(f"Saved in {out}; the learning curve is {out / PICTURE}")
