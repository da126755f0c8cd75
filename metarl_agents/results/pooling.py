"""Which results are runs of one method, and their means and differences over those runs."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl_agents.identity import differences, first_few
from metarl_agents.results import statistics
from metarl_agents.results.records import Record, as_list
from metarl_agents.results.statistics import Floats
from metarl_envs.intervals import Estimate, around


class OverSeeds(NamedTuple):
    """Several training runs of one method."""

    mean: Estimate
    interquartile_mean: Estimate


def over_seeds(results: Iterable[Record]) -> OverSeeds:
    """The mean and the interquartile mean of the runs' means, over runs and tasks."""
    (table,) = _tables(as_list(results))
    return OverSeeds(statistics.mean_of_runs(table), statistics.mean_of_runs(table, trim=0.25))


def compare(first: Record | Iterable[Record], second: Record | Iterable[Record]) -> Estimate:
    """`first` minus `second`, paired task by task. Either may be several runs of one method."""
    ours, theirs = as_list(first), as_list(second)
    left, right = _tables(ours, theirs)
    if len(ours + theirs) == 2 and ours[0].exact is not None and theirs[0].exact is not None:
        return around(float(ours[0].exact - theirs[0].exact), 0.0)
    return statistics.difference(left, right)


def distinct(records: Iterable[Record]) -> list[Record]:
    """A result that comes twice, such as a baseline's in two files, counts once."""
    kept: list[Record] = []
    for record in records:
        kept = [*(earlier for earlier in kept if not record.repeats(earlier)), record]
    return kept


def by_run(records: Iterable[Record]) -> list[list[Record]]:
    """The results of one method by training run. Those of a run differ by evaluation seed."""
    runs = defaultdict(list)
    for record in records:
        runs[record.training_seed].append(record)
    return list(runs.values())


def pooling_settings(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Each record's settings, with whatever else shows that it is no run of the same method.

    That is: other weights or code without another training seed, as in two stages of one run;
    no training seed beside results that have one; and other numbers from the same seeds.
    """
    methods = [json.dumps(record.public_settings, sort_keys=True) for record in records]
    agents: dict[str, dict[int | None, set[tuple[str, str]]]] = {m: {} for m in methods}
    seen: dict[str, Counter[object]] = {method: Counter() for method in methods}
    turns = []
    for method, record in zip(methods, records, strict=True):
        agent = record.weights, record.code
        agents[method].setdefault(record.training_seed, set()).add(agent)
        seen[method][key := (agent, record.training_seed, record.seed)] += 1
        turns.append(seen[method][key])
    told = []
    for method, record, turn in zip(methods, records, turns, strict=True):
        settings = dict(record.public_settings)
        if len(agents[method][record.training_seed]) > 1:
            settings |= {"weights": record.weights, "code": record.code}
        if None in agents[method] and len(agents[method]) > 1:
            settings["training_seed"] = "unknown" if record.training_seed is None else "known"
        if max(seen[method].values()) > 1:
            settings["result"] = turn
        told.append(settings)
    return told


def _tables(*groups: Sequence[Record]) -> list[Floats]:
    """The totals of each group as (runs, tasks). A run's evaluations are averaged."""
    first, *others = records = [record for group in groups for record in group]
    for other in others:
        if other.task_set != first.task_set:
            raise ValueError(
                f"{_played(first)} and {_played(other)}: these are not the same tasks;"
                " evaluate both with the same suite, split and num_tasks"
            )
    # Only teams' results differ in length: an exact one stands for any number of games.
    count = min((record.num_tasks for record in records if record.exact is None), default=2)

    def totals(run: list[Record]) -> Any:
        return np.mean([np.broadcast_to(record.totals[:count], count) for record in run], axis=0)

    return [np.stack([totals(run) for run in by_run(_one_method(group))]) for group in groups]


def _played(record: Record) -> str:
    return f"{record.agent!r} played {record.num_tasks:,} {record.split} tasks of {record.suite}"


def _one_method(records: Sequence[Record]) -> list[Record]:
    """Names may differ, as those of run folders do, unless they are all that is known."""
    records = distinct(records)
    told = zip(records, pooling_settings(records), strict=True)
    ours, *others = (s if record.settings else {"name": record.agent, **s} for record, s in told)
    for record, theirs in zip(records[1:], others, strict=True):
        if ours != theirs:
            changes = first_few(differences(theirs, ours))
            raise ValueError(
                f"{records[0].agent!r} and {record.agent!r} differ by more than a seed ({changes}),"
                " so they are not runs of one method. If they are, give `evaluate` the same"
                " `settings` and each one's `training_seed`"
            )
    return records
