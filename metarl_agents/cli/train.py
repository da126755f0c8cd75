"""`metarl train`."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from metarl_agents.cli.request import Options, read_request, resumable
from metarl_agents.runs.environments import make_env, plan_run
from metarl_agents.runs.folder import CHECKPOINT_SECONDS, PICTURE


@dataclass(frozen=True)
class TrainOptions(Options):
    """Train into a run folder. The same command resumes; more --iterations extend the run."""

    tensorboard: bool = False
    """Also write the metrics for TensorBoard, under the run folder."""
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    """The time between checkpoints."""
    threads: int = 1
    """Torch threads. More than one pays only for large networks."""


def train(arguments: list[str]) -> None:
    request = read_request("train", TrainOptions, arguments)
    options: TrainOptions = request.options
    out = options.out or Path("runs", request.algorithm)
    with closing(make_env(request.env, request.env_args)) as env, resumable():
        record = plan_run(
            request.algorithm, env, options.preset, request.settings, request.env_args
        )
        from metarl_agents.runs.loop import learn  # torch, once the input is known to be good
        from metarl_agents.runs.run import Run

        run = Run(replace(record, command=request.command), env)
        learn(
            run,
            request.stop_at,
            out=out,
            progress=True,
            tensorboard=options.tensorboard,
            checkpoint_seconds=options.checkpoint_seconds,
            threads=options.threads,
        )
    done, planned = run.trainer.iteration, run.trainer.config.iterations
    early = (
        f" of at most {planned}: it met its goal" if done < planned and run.trainer.finished else ""
    )
    length = f"{done} iteration{'' if done == 1 else 's'}{early}"
    print(f"{request.algorithm.upper()} on {record.env}, after {length}")
    scores = run.summary or {}
    width = max(map(len, scores), default=0)
    for name, value in scores.items():
        print(f"  {name:<{width}}  {'-' if value is None else format(value, '.6g')}")
    for plan in run.record.earlier_plans:
        print(
            f"Up to iteration {plan['until']}, its schedules were for {plan['iterations']} in all."
        )
    print(f"Saved in {out}; the learning curve is {out / PICTURE}")
