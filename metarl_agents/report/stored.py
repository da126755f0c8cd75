"""Our stored runs, as the results and the training curves that tables and figures take."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metarl_agents.report.training import TrainingRun
from metarl_agents.results.records import Record
from metarl_agents.results.stored import StoredRun, stored_problems, stored_runs
from metarl_envs.checks import one_of

_ARGUMENT = "env argument "


class Stored(NamedTuple):
    results: list[Record]
    """Of our agents, the baselines and the controls: one for each seed."""
    runs: list[TrainingRun]
    """Of those that trained. `summary` has each one's scores and its CPU seconds."""


def load_stored(suite: str) -> Stored:
    """What we measured on a suite's test tasks, to put beside your own results and runs.

    The name of a trained agent ends in "(stored)", so that none of yours is pooled with it.
    """
    stored = Stored([], [])
    for run in stored_runs(one_of("suite with stored results", suite, stored_problems())):
        name = f"{run.agent} (stored)" if run.metrics else run.agent
        stored.results.append(replace(run.result, agent=name))
        stored.runs.extend([_training_run(run, name)] if run.metrics else [])
    return stored


def _training_run(run: StoredRun, name: str) -> TrainingRun:
    settings = run.result.settings
    arguments = sorted(key for key in settings if key.startswith(_ARGUMENT))
    return TrainingRun(
        f"{name}, seed {run.seed}",
        name,
        {key: np.array(column, np.float64) for key, column in run.metrics.items()},
        tuple(run.curves),
        settings["env"],
        ", ".join(f"{key.removeprefix(_ARGUMENT)}={settings[key]}" for key in arguments),
        {**settings, "seed": run.seed},
        {**run.scores, "cpu_seconds": run.cpu_seconds},
    )
