"""`metarl train`."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from metarl_agents.cli.request import Options, read_request
from metarl_agents.cli.stopping import stoppable
from metarl_agents.runs.environments import source_of
from metarl_agents.runs.folder import CHECKPOINT_SECONDS, PICTURE
from metarl_agents.runs.modules import made
from metarl_agents.runs.settings import read_keywords


@dataclass(frozen=True)
class TrainOptions(Options):
    """Train into a run folder. The same command resumes; more --env-steps extend the run."""

    workers: int = 1
    """Processes that play the envs, unless they are a batch of our own. No result depends on it."""
    tensorboard: bool = False
    """Also write the metrics for TensorBoard, under the run folder."""
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    """The time between checkpoints."""
    threads: int = 1
    """Torch threads. More than one pays only for large networks."""


def _say_chosen(config: Any, given: Collection[str]) -> None:
    """The settings that were neither given nor left at their plain defaults."""
    values = ((field, getattr(config, field.name)) for field in fields(config))
    chosen = [
        f"{field.name}={value}"
        for field, value in values
        if field.name not in given and value != field.default and isinstance(value, int | float)
    ]
    if chosen:
        print(f"The preset chose for this env: {', '.join(chosen)}")


def train(arguments: list[str]) -> None:
    request = read_request("train", TrainOptions, arguments)
    options: TrainOptions = request.options
    algorithm = request.algorithm
    out = options.out or Path("runs", algorithm.name)
    source = source_of(request.env, request.env_args, request.lanes, options.workers)
    with closing(source.env), closing(source), stoppable(resumes=True):
        keywords = {"preset": options.preset, **request.settings, **request.modules}
        _, config, modules, limit = read_keywords(algorithm, source, keywords)
        from metarl_agents.runs.loop import learn  # torch, once the input is known to be good

        agent = algorithm.make(source, config, made(modules, config.seed))
        run = agent._run
        run.record = record = request.recorded(replace(run.record, stop_at_env_steps=limit))
        learn(
            run,
            *record.limits,
            out=out,
            resume=options.resume,
            progress=True,
            tensorboard=options.tensorboard,
            checkpoint_seconds=options.checkpoint_seconds,
            threads=options.threads,
        )
    length = f"{run.iteration} iteration{'' if run.iteration == 1 else 's'}"
    if agent.env_steps:
        length += f", {agent.env_steps:,} env steps"
    if agent.solved and agent.progress < 1:
        length += ": it met its goal early"
    print(f"{algorithm.title} on {record.env}, after {length}")
    scores = run.summary or {}
    width = max(map(len, scores), default=0)
    for name, value in scores.items():
        print(f"  {name:<{width}}  {'-' if value is None else format(value, '.6g')}")
    _say_chosen(config, keywords)
    for note in run.record.resumed:
        changes = "; ".join([*note["changes"], *note.get("edits", ())])
        print(f"At iteration {note['iteration']} it was resumed, though {changes}.")
    print(f"Saved in {out}; the learning curve is {out / PICTURE}")
